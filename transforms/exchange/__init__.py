"""Moves data between workers."""
