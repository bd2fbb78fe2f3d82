"""`featmill build`."""

import time

import click


@click.command(short_help="Build a data set from a spec.")
@click.argument("spec_file", metavar="SPEC")
@click.option("-o", "--output", required=True, metavar="DIR", help="The folder to write: new, or empty.")
@click.option("--input", "inputs", multiple=True, metavar="[SPLIT=]FILES", help="Read these in place of the spec's.")
@click.option("--runner", default="direct", show_default=True, help="Where the job runs.")
@click.option("--workers", type=click.IntRange(min=1), metavar="N", help="By default, this machine's cores.")
@click.option("--overwrite", is_flag=True, help="Replace the data set in DIR.")
@click.option("--dry-run", is_flag=True, help="Check the spec against the input, show the plan, and write nothing.")
def build(
    spec_file: str,
    output: str,
    inputs: tuple[str, ...],
    runner: str,
    workers: int | None,
    overwrite: bool,
    dry_run: bool,
) -> None:
    """Build the data set that the YAML file SPEC describes."""
    started = time.monotonic()
    from featmill.plan.plan import check_spec
    from featmill.spec.model import Spec
    from featmill.spec.overrides import with_inputs

    spec = with_inputs(Spec.load(spec_file), inputs)
    check_spec(spec)  # Before the seconds that importing Beam takes.

    from featmill.pipelines.build_dataset import prepare_job
    from featmill.pipelines.cli.progress import showing_progress
    from featmill.pipelines.cli.summary import show_plan, show_summary
    from featmill.pipelines.run import run_job

    job = prepare_job(spec, output, overwrite)
    if dry_run:
        show_plan(job)
        return
    with showing_progress(job.id):
        dataset = run_job(job, runner, workers)
    show_summary(dataset, time.monotonic() - started)
