"""Output that can hold the user's text: nothing in it is taken for markup or for a terminal's commands."""

import re

import click

_CONTROL = re.compile(r"[\x00-\x09\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]")


def printable(text: str) -> str:
    return _CONTROL.sub(lambda found: f"\\u{ord(found[0]):04x}", text)


def result(text: str) -> None:
    click.echo(printable(text))


def notice(label: str, text: str, color: str) -> None:
    click.echo(f"{click.style(f'{label}:', fg=color, bold=True)} {printable(text)}", err=True)
