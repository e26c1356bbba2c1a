"""What is built on scores: explanations and tuning."""
