"""Mergeable summaries of values. None depends on how the rows were grouped or in what order they merge."""
