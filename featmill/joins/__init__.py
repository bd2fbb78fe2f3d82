"""The tables of `input.join`, and the rounds that add their columns to the input's rows."""
