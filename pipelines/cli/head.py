"""`featmill head`."""

import json

import click

from featmill.pipelines.terminal import result


@click.command(short_help="Print a data set's first records.")
@click.argument("folder", metavar="DIR")
@click.option("--split", metavar="NAME", help="By default train, or else the first split.")
@click.option("-n", "count", type=click.IntRange(min=0), default=10, show_default=True, metavar="N", help="How many.")
def head(folder: str, split: str | None, count: int) -> None:
    """Print the first records of the data set in DIR, as JSON lines."""
    from featmill.dataset.dataset import Dataset
    from featmill.dataset.head import first_records

    data = Dataset(folder)
    split = split or ("train" if "train" in data.splits else next(iter(data.splits)))
    for record in first_records(data.stored, split, count):
        result(json.dumps(record, ensure_ascii=False))
