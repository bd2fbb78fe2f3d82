"""`featmill schema`."""

import json

import click


@click.command(short_help="Print the spec's JSON Schema.")
def schema() -> None:
    """Print the spec's JSON Schema, with which an editor completes and checks a spec."""
    from featmill.drafting.json_schema import spec_schema

    click.echo(json.dumps(spec_schema(), indent=2))
