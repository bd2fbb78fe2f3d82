"""The PTransforms of a build, one a file, each thin over plain functions in the rest of featmill."""

__all__: list[str] = []
