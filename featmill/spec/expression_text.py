"""The fields that hold an expression, in which a parameter is a constant."""

import ast
import re
from typing import Annotated

from pydantic import AfterValidator, BeforeValidator

from featmill.errors import OptionError
from featmill.expressions.syntax import parse
from featmill.options import Text
from featmill.values.filled_text import FilledText, Inserted


class _Constants(ast.NodeTransformer):
    """Puts values in the place of the names that stand in for them. No value passes through the parser."""

    def __init__(self, values: dict[str, Inserted]) -> None:
        self._stand_in = re.compile("|".join(values))
        self.unplaced = dict(values)

    def visit_Name(self, node: ast.Name) -> ast.expr:
        if (value := self.unplaced.pop(node.id, None)) is None:
            return node
        if not value.is_number:
            return ast.Constant(value.text)
        digits = value.text.removeprefix("-")
        number = ast.Constant(int(digits) if digits.isdigit() else float(digits))
        return number if digits == value.text else ast.UnaryOp(ast.USub(), number)

    def visit_Constant(self, node: ast.Constant) -> ast.expr:
        if not isinstance(node.value, str):
            return node
        return ast.Constant(self._stand_in.sub(lambda found: self.unplaced.pop(found[0]).text, node.value))


def _with_constants(given: object) -> object:
    if not isinstance(given, FilledText) or not given.inserted:
        return given
    prefix = "_p"
    while prefix in given.escaped(lambda _: ""):
        prefix += "p"
    names = [part if isinstance(part, str) else f"{prefix}{index}_" for index, part in enumerate(given.parts)]
    values = {name: part for name, part in zip(names, given.parts, strict=True) if isinstance(part, Inserted)}
    try:
        tree = parse("".join(names))
    except OptionError as error:
        raise OptionError(re.sub("|".join(values), lambda found: values[found[0]].reference, str(error))) from None
    constants = _Constants(values)
    tree = constants.visit(tree)
    for value in constants.unplaced.values():
        advice = f'To make the name of a column from it, write col("name_{value.reference}").'
        raise OptionError(f"{value.reference} must stand alone as a value, or inside quotes. {advice}")
    return ast.unparse(tree)


def _check_syntax(text: str) -> str:
    parse(text)
    return text


Expression = Annotated[Text, BeforeValidator(_with_constants), AfterValidator(_check_syntax)]
