"""Paths, globs and streams, on a disk and on object stores."""
