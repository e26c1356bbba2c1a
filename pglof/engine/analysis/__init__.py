"""What is built on scores: checks, explanations and tuning."""
