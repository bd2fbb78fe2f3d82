"""`featmill build`."""

import time

import click

from featmill.pipelines.cli.stopping import cleaning_up
from featmill.pipelines.cli.streams import OutputError
from featmill.pipelines.terminal import notice
from featmill.runtime.startup import UNUSED_LOCALLY, importing, keep_freed_memory, keep_pandas_from_arrow
from featmill.storage.base import require_utf8


@click.command(short_help="Build a data set from a spec.", context_settings={"ignore_unknown_options": True})
@click.argument("spec_file", metavar="SPEC")
@click.argument("beam_args", metavar="[BEAM FLAGS]", nargs=-1, type=click.UNPROCESSED)
@click.option("-o", "--output", required=True, metavar="DIR", help="The folder to write: new, or empty.")
@click.option("--set", "params", multiple=True, metavar="NAME=VALUE", help="A value for one of the spec's params.")
@click.option("--input", "inputs", multiple=True, metavar="[SPLIT=]FILES", help="Read these in place of the spec's.")
@click.option(
    "--runner", default="direct", metavar="NAME", help="direct (the default), flink, dataflow or a YAML file."
)
@click.option("--workers", type=click.IntRange(min=1), metavar="N", help="By default, this machine's cores.")
@click.option("--overwrite", is_flag=True, help="Replace the data set in DIR.")
@click.option("--dry-run", is_flag=True, help="Check the spec against the input, show the plan, and write nothing.")
@click.option("--fitted", metavar="DIR", help="Encode with the fitted values of the data set in DIR.")
@click.option("--extend", is_flag=True, help="With --fitted, add the new tokens to its vocabularies.")
def build(
    spec_file: str,
    beam_args: tuple[str, ...],
    output: str,
    params: tuple[str, ...],
    inputs: tuple[str, ...],
    runner: str,
    workers: int | None,
    overwrite: bool,
    dry_run: bool,
    fitted: str | None,
    extend: bool,
) -> None:
    """Build the data set that the YAML file SPEC describes.

    Beam's flags, such as --flink_master=HOST:PORT, go after SPEC and override the runner's settings.
    """
    started = time.monotonic()
    if spec_file.startswith("--"):
        raise click.UsageError(f"{spec_file} is no option of featmill's. If it is Beam's, put it after SPEC.")
    require_utf8(fitted or "")
    keep_freed_memory()
    from featmill.plan.plan import check_spec
    from featmill.serving.process import export_process
    from featmill.spec.model import Spec
    from featmill.spec.overrides import given_params, with_fitted, with_inputs

    keep_pandas_from_arrow()
    spec = with_inputs(with_fitted(Spec.load(spec_file, given_params(params)), fitted, extend), inputs)
    check_spec(spec)  # Before the seconds that importing Beam takes.

    with export_process(spec, runner == "direct" and not dry_run) as assign_export:
        unused = UNUSED_LOCALLY if runner == "direct" and not spec.preprocessing_fn else ()
        with importing(*unused):
            from featmill.pipelines.cli.progress import quiet_beam, showing_progress
            from featmill.pipelines.cli.summary import show_plan, show_summary
            from featmill.pipelines.run import prepare_for, run_job
            from featmill.pipelines.runners.config import choose_runner

        quiet_beam()
        chosen = choose_runner(runner, workers, beam_args)
        job = prepare_for(chosen, spec, output, overwrite)
        if dry_run:
            show_plan(job, chosen.describe(job))
            return
        assign_export(job.id)
        with cleaning_up("build", job.switch.cancel), showing_progress(job.id):
            dataset = run_job(job, chosen)
    try:
        show_summary(dataset, time.monotonic() - started)
    except OutputError as error:
        notice("Warning", f"the data set is in {dataset.path}, but its summary is lost. {error}", "yellow")
