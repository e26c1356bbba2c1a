"""The data-quality check: which rows look wrong, why, and what would mend them."""
