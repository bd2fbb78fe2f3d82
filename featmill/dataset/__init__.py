"""A data set that has been built: its manifest, and reading it back. Nothing here imports Beam."""
