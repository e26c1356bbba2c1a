"""Write results, a piece at a time and column by column, in each of the output formats."""
