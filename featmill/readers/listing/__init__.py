"""Which files an input has, and how they are grouped into units of work."""
