"""JSON Lines, and the other ways in which JSON holds a table."""
