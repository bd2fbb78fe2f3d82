"""The steps of a feature, one a file. `table.py` lists them."""
