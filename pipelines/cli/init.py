"""`featmill init`."""

import os
import re
import shlex

import click

from featmill.errors import DataError, SpecError
from featmill.pipelines.terminal import notice


@click.command(short_help="Draft a spec from the data.")
@click.argument("inputs", nargs=-1, required=True, metavar="[SPLIT=]FILES...")
@click.option("--label", metavar="COLUMN", help="The column that a model will predict.")
@click.option("--encoding", metavar="NAME", help="The text encoding. It is UTF-8 unless given, and never guessed.")
@click.option("--format", metavar="NAME", help="The files' format, where their names and first lines mislead.")
@click.option("--header/--no-header", default=None, help="Whether the first row names the columns.")
@click.option("-o", "--output", metavar="SPEC", help="Write the spec to this file, in place of standard output.")
@click.option("--overwrite", is_flag=True, help="Replace the file SPEC.")
def init(
    inputs: tuple[str, ...],
    label: str | None,
    encoding: str | None,
    format: str | None,
    header: bool | None,
    output: str | None,
    overwrite: bool,
) -> None:
    """Draft a commented spec from a sample of FILES: files, folders, or globs in quotes."""
    output = None if output == "-" else output
    if output and os.path.lexists(output) and not overwrite:
        raise SpecError(f"{output} exists. Choose another name, or pass --overwrite.")
    if output and overwrite and os.path.lexists(output) and not output.endswith((".yaml", ".yml")):
        raise SpecError(f"{output} is not named as a spec is, so it is not replaced. Choose another name.")

    from featmill.drafting.drafter import draft_spec
    from featmill.drafting.formats import Hints
    from featmill.storage.files import FILES

    folder = None if output is None else os.path.dirname(output) or "."
    try:
        draft = draft_spec(inputs, FILES, Hints(encoding, format, header), label, folder)
    except DataError as error:  # There is no spec yet to set these in.
        raise DataError(re.sub(r"`input\.(encoding|format)`", r"--\1", str(error))) from None
    text = draft.to_yaml()
    for guess in draft.guesses():
        notice("Check", guess, "yellow")
    if output is None or folder is None:
        click.echo(text.encode(), nl=False)
        return
    try:
        os.makedirs(folder, exist_ok=True)
        with open(output, "w", encoding="utf-8") as file:
            file.write(text)
    except OSError as error:
        raise SpecError(f"Can't write {output}: {error.strerror}.") from None
    notice("Wrote", f"{output}. Look it over, then run: featmill build {shlex.quote(output)} -o DIR", "green")
