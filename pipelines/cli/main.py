"""The `featmill` command."""

import sys
from typing import Any

import click

import featmill
from featmill.errors import DataError, FeatmillError, system_failure
from featmill.pipelines.cli.build import build
from featmill.pipelines.cli.compare import compare
from featmill.pipelines.cli.export import export
from featmill.pipelines.cli.head import head
from featmill.pipelines.cli.init import init
from featmill.pipelines.cli.preview import preview
from featmill.pipelines.cli.runner import runner
from featmill.pipelines.cli.schema import schema
from featmill.pipelines.cli.stopping import stoppable
from featmill.pipelines.cli.streams import guarded_streams
from featmill.pipelines.cli.verify import verify
from featmill.pipelines.terminal import notice


class _Commands(click.Group):
    def main(self, *arguments: Any, **options: Any) -> Any:
        with stoppable(), guarded_streams():
            try:
                return super().main(*arguments, **options)
            except FeatmillError as error:
                if not isinstance(error.__cause__, BrokenPipeError):  # As after `| head`, which wants no more.
                    notice("Error", str(error), "red")
                sys.exit(error.exit_status)
            except OSError as error:
                notice("Error", system_failure(error), "red")
                sys.exit(DataError.exit_status)


@click.group(
    cls=_Commands,
    commands=[init, preview, build, head, verify, compare, export, schema, runner],
    context_settings={"help_option_names": ["-h", "--help"]},
)
@click.version_option(featmill.__version__, prog_name="featmill", message="%(prog)s %(version)s")
def main() -> None:
    """Turn raw files into checked, encoded, split and sharded TFRecords.

    Exit status: 0 done, 1 the data or the run failed, 2 the command line or the spec is wrong, 3 the data failed the
    gate, or compare found drift.
    """
