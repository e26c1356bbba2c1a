"""The mathematics: arrays in, arrays out, no SQL."""
