"""Parses an expression, and lists the columns that it names."""

import ast
from collections.abc import Iterator

from featmill.errors import OptionError, show

MAX_CHARACTERS = 4_000
MAX_DEPTH = 64
# A constant, unless a column has this name.
PI = "pi"


def parse(text: str) -> ast.expr:
    if len(text) > MAX_CHARACTERS:
        raise OptionError(f"an expression has at most {MAX_CHARACTERS:,} characters. Move parts of it to `derive`.")
    try:
        tree = ast.parse(f"({text}\n)", mode="eval").body
    except (SyntaxError, ValueError, RecursionError, MemoryError) as error:
        advice = 'Name a column that has spaces or symbols as col("a b"), and compare with ==.'
        raise OptionError(f"can't parse {show(text)}: {getattr(error, 'msg', 'it is too deep')}. {advice}") from None
    level: list[ast.AST] = [tree]
    for _ in range(MAX_DEPTH):
        level = [child for node in level for child in ast.iter_child_nodes(node)]
    if level:
        raise OptionError(f"an expression is nested at most {MAX_DEPTH} deep. Move parts of it to `derive`.")
    return tree


def column_name(node: ast.AST) -> str | None:
    """The column that a node stands for, if it does: `fare`, `trip.fare` or `col("trip fare")`."""
    match node:
        case ast.Name(id=name) if name not in ("true", "false"):
            return name
        case ast.Attribute(value=value, attr=field) if (parent := column_name(value)) is not None:
            return f"{parent}.{field}"
        case ast.Call(func=ast.Name(id="col"), args=[ast.Constant(value=str(name))], keywords=[]):
            return name
    return None


def columns_in(node: ast.AST) -> Iterator[str]:
    if (name := column_name(node)) is not None:
        yield name
        return
    for child in node.args if isinstance(node, ast.Call) else ast.iter_child_nodes(node):
        yield from columns_in(child)
