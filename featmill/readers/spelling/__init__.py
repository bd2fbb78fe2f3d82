"""Decides how a column spells its numbers and times, where no single cell can tell."""
