"""The tables of `input.join`, and the reader that adds their columns to the input's rows."""
