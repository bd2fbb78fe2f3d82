"""A batch of typed rows, and the sources that work a value out from it."""
