"""The expressions of `compute`. They are parsed into sources, and never run as Python."""
