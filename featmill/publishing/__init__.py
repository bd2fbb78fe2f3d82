"""The output folder: the checks before a build, its locks, and the swap that publishes a data set."""
