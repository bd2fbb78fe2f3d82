"""The base of the PTransforms that work on a job's staged files."""

import apache_beam as beam

from featmill.staging.job import Job


class Stage(beam.PTransform):
    """A stage with several results gives them as a `NamedTuple` of PCollections."""

    def __init__(self, job: Job) -> None:
        super().__init__()
        self.job = job

    def default_type_hints(self) -> None:
        """Keeps Beam from reading `expand`'s annotations: it warns of any that is not a single PCollection."""
