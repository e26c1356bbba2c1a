"""The commands, with a file for each topic."""
