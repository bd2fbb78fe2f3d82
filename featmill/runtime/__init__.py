"""The processes of a build: their start-up, their children and their progress."""
