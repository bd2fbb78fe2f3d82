"""`featmill runner`: what a cluster needs before a build can run on it."""

from pathlib import Path

import click

from featmill.errors import DataError, system_failure
from featmill.pipelines.cli.stopping import cleaning_up
from featmill.pipelines.terminal import result
from featmill.runner_configs import RUNNERS, shipped


@click.group(short_help="Set up Flink or Dataflow.")
def runner() -> None:
    """Set up Flink or Dataflow for `featmill build --runner`."""


@runner.command()
@click.argument("name", type=click.Choice(RUNNERS))
def config(name: str) -> None:
    """Print a runner's settings, to copy and change."""
    result(shipped(f"{name}.yaml").read_text().rstrip())


@runner.command(short_help="Write the workers' wheel and Dockerfile.")
@click.argument("folder", metavar="DIR", type=click.Path(file_okay=False, path_type=Path))
def package(folder: Path) -> None:
    """Write to DIR a wheel of this featmill, pinned to the libraries installed here, and a Dockerfile for it."""
    from featmill.pipelines.runners.package import write_dockerfile, write_wheel

    if (folder / "Dockerfile").exists() and not any(folder.glob("featmill-*.whl")):
        raise click.BadParameter(f"{folder} has a Dockerfile of yours. Give another folder.", param_hint="DIR")
    try:
        folder.mkdir(parents=True, exist_ok=True)
        with cleaning_up():
            result(f"{write_wheel(folder)}\n{write_dockerfile(folder)}")
    except OSError as error:
        raise DataError(f"Can't write the package to {folder}. {system_failure(error)}") from None


@runner.command(short_help="Build Beam's job server for Flink.")
@click.option("--flink_version", default="1.20", show_default=True)
@click.option("--jar_cache_dir", metavar="DIR", help="By default, Beam's cache in your home folder.")
def jar(flink_version: str, jar_cache_dir: str | None) -> None:
    """Build Beam's job server with Maven, where a build can't download it. One that is in the cache is kept."""
    from featmill.pipelines.runners.flink.jar import build_jar

    with cleaning_up():
        result(str(build_jar(flink_version, jar_cache_dir)))


@runner.command(short_help="Serve Python workers to a Flink TaskManager.")
@click.option("--port", type=click.IntRange(1, 65535), default=50000, show_default=True)
def pool(port: int) -> None:
    """Start Python workers for the Flink TaskManagers on this machine, until stopped. Listens on loopback."""
    from featmill.pipelines.runners.flink.worker_pool import serve

    with cleaning_up():
        serve(port)
