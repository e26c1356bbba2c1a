"""Read what a check needs: the rows, their regions, the baseline, and the accepted rows."""
