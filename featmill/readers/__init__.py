"""Input formats, one a file behind `base.Reader`. `table.py` lists them."""
