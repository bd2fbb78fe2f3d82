"""Typed values: their kinds, and how cells and the spec's literals become them."""
