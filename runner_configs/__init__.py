"""The settings of each runner, and the workers' Dockerfile."""

from pathlib import Path

RUNNERS = ("direct", "flink", "dataflow")


def shipped(name: str) -> Path:
    """One of this folder's files."""
    return Path(__file__).with_name(name)
