"""The build as one Beam job, the runners that it runs on, and the command line."""

from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from featmill.pipelines.build_dataset import BuildDataset

__all__ = ["BuildDataset"]


def __getattr__(name: str) -> Any:
    """Beam takes seconds to import, and most commands don't need it."""
    if name != "BuildDataset":
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    from featmill.pipelines.build_dataset import BuildDataset

    return BuildDataset
