"""The settings of each runner, and the workers' Dockerfile."""
