"""A data set's folder: its layout, its manifest, and its files checked against that."""
