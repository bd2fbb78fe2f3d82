"""Turns an expression's syntax into typed sources."""

import ast
from collections.abc import Callable, Sequence
from functools import reduce
from itertools import pairwise

from featmill.columns.sources import Source
from featmill.errors import OptionError, show, suggest
from featmill.expressions.nodes import Cast, Choice, Connective, Constant, Operation
from featmill.expressions.operators import OPERATORS
from featmill.expressions.syntax import column_name
from featmill.values.kinds import Kind, TypeName
from featmill.values.literals import parse_literal

_SYMBOLS: dict[type[ast.AST], str] = {
    ast.Add: "+",
    ast.Sub: "-",
    ast.Mult: "*",
    ast.Div: "/",
    ast.FloorDiv: "//",
    ast.Mod: "%",
    ast.Pow: "**",
    ast.Eq: "==",
    ast.NotEq: "!=",
    ast.Lt: "<",
    ast.LtE: "<=",
    ast.Gt: ">",
    ast.GtE: ">=",
}
_FUNCTIONS = ("abs", "col", "floor", "max", "min", "sqrt")
_LITERAL_TYPES: dict[type, TypeName] = {bool: "bool", int: "int", float: "float", str: "string"}
_WIDENING: tuple[TypeName, ...] = ("bool", "int", "float")
_TIME_ARITHMETIC: dict[tuple[str, str, str], TypeName] = {
    ("timestamp", "-", "timestamp"): "int",
    ("timestamp", "-", "int"): "timestamp",
    ("timestamp", "+", "int"): "timestamp",
    ("int", "+", "timestamp"): "timestamp",
}


def constant(value: object, type: TypeName | None = None) -> Constant:
    """By default of the type that the value is written as."""
    type = type or next(name for python_type, name in _LITERAL_TYPES.items() if isinstance(value, python_type))
    return Constant(Kind(type), parse_literal(value, type))


def as_type(source: Source, type: TypeName | None, feature: str) -> Source:
    """Only where no value can change in silence."""
    found = source.kind.type
    if type is None or type == found:
        return source
    if isinstance(source, Constant) and (found, type) in (("string", "timestamp"), ("string", "bytes")):
        return constant(source.value, type)
    if source.kind.shape or type not in ("int", "float", "timestamp") or found not in (*_WIDENING, "timestamp"):
        raise OptionError(f"this gives {source.kind}, which can't be read as {type}. Change `type`, or leave it out.")
    return Cast(Kind(type, inexact=source.kind.inexact and type == "float"), (source,), feature)


class Compiler:
    def __init__(self, feature: str, column: Callable[[str], Source]) -> None:
        self._feature = feature
        self._column = column

    def compile(self, node: ast.expr) -> Source:
        if (name := column_name(node)) is not None:
            source = self._column(name)
            if source.kind.shape or source.kind.type in ("image", "tensor"):
                raise OptionError(f"an expression takes single values, but {show(name)} is {source.kind}.")
            return source
        match node:
            case ast.Constant(value=bool() | int() | float() | str() as value):
                return constant(value)
            case ast.Name(id=word):
                return constant(word == "true")
            case ast.UnaryOp(op=ast.Not(), operand=operand):
                return self._operation("not", [self._condition(operand)])
            case ast.UnaryOp(op=ast.USub(), operand=operand):
                return self._operation("negative", self._numbers("-", [self.compile(operand)]))
            case ast.BinOp(left=left, op=op, right=right) if type(op) in _SYMBOLS:
                return self._arithmetic(_SYMBOLS[type(op)], self.compile(left), self.compile(right))
            case ast.Compare(left=left, ops=ops, comparators=others) if all(type(op) in _SYMBOLS for op in ops):
                pairs = zip(ops, pairwise(map(self.compile, [left, *others])), strict=True)
                return self._connected([self._comparison(_SYMBOLS[type(op)], pair) for op, pair in pairs], is_and=True)
            case ast.BoolOp(op=op, values=values):
                return self._connected([self._condition(value) for value in values], isinstance(op, ast.And))
            case ast.IfExp(test=test, body=body, orelse=orelse):
                branches = self._alike("if", [self.compile(body), self.compile(orelse)])
                return Choice(_joint_kind(branches), (self._condition(test), *branches), self._feature)
            case ast.Call(func=ast.Name(id=function), args=arguments, keywords=[]):
                return self._call(function, [self.compile(argument) for argument in arguments])
        allowed = f"+ - * / // % **, comparisons, and, or, not, `A if C else B`, and {', '.join(_FUNCTIONS)}"
        raise OptionError(f"{show(ast.unparse(node))} can't stand in an expression. There are: {allowed}.")

    def _operation(self, symbol: str, operands: Sequence[Source], type: TypeName | None = None) -> Source:
        joint = _joint_kind(operands)
        inexact = (type or joint.type) == "float" and (joint.inexact or OPERATORS[symbol].inexact)
        return Operation(Kind(type or joint.type, inexact=inexact), tuple(operands), self._feature, symbol)

    def _condition(self, node: ast.expr) -> Source:
        source = self.compile(node)
        if source.kind.type != "bool":
            raise OptionError(
                f"{show(ast.unparse(node))} is {source.kind}, not true or false. Compare it, as in x != 0."
            )
        return source

    def _connected(self, conditions: list[Source], is_and: bool) -> Source:
        if len(conditions) == 1:
            return conditions[0]
        half = len(conditions) // 2  # In halves, so that a long chain makes no deep tree.
        sides = self._connected(conditions[:half], is_and), self._connected(conditions[half:], is_and)
        return Connective(Kind("bool"), sides, self._feature, is_and)

    def _numbers(self, symbol: str, operands: Sequence[Source], at_least: TypeName = "int") -> list[Source]:
        types = [operand.kind.type for operand in operands]
        if not set(types) <= set(_WIDENING):
            advice = "Declare a column's type in `input.types`."
            raise OptionError(f"`{symbol}` can't take {' and '.join(types)}. {advice}")
        widest = max([at_least, *types], key=_WIDENING.index)
        return [as_type(operand, widest, self._feature) for operand in operands]

    def _alike(self, symbol: str, operands: Sequence[Source]) -> list[Source]:
        """The operands in one type. Text in quotes beside a time is a time."""
        types = {operand.kind.type for operand in operands}
        for special in ("timestamp", "bytes"):
            if special in types and all(one.kind.type == special or isinstance(one, Constant) for one in operands):
                return [as_type(operand, special, self._feature) for operand in operands]
        return list(operands) if len(types) == 1 else self._numbers(symbol, operands)

    def _arithmetic(self, symbol: str, left: Source, right: Source) -> Source:
        if left.kind.type == "timestamp" and isinstance(right, Constant) and right.kind.type == "string":
            right = as_type(right, "timestamp", self._feature)
        if result := _TIME_ARITHMETIC.get((left.kind.type, symbol, right.kind.type)):
            return self._operation(symbol, [left, right], result)
        operands = self._numbers(symbol, [left, right], "float" if symbol in ("/", "**") else "int")
        if symbol == "//" and operands[0].kind.type == "float":  # NumPy and TensorFlow define it differently.
            return self._operation("floor", [self._operation("/", operands)])
        return self._operation(symbol, operands)

    def _comparison(self, symbol: str, operands: Sequence[Source]) -> Source:
        alike = self._alike(symbol, operands)
        if symbol not in ("==", "!=") and alike[0].kind.type != "timestamp":
            alike = self._numbers(symbol, alike)
        return self._operation(symbol, alike, "bool")

    def _call(self, function: str, arguments: list[Source]) -> Source:
        match function, arguments:
            case "min" | "max", [_, _, *_] if len(arguments) <= 32:
                alike = self._alike(function, arguments)
                alike = alike if alike[0].kind.type == "timestamp" else self._numbers(function, alike)
                return reduce(lambda left, right: self._operation(function, [left, right]), alike)
            case "abs", [_]:
                return self._operation(function, self._numbers(function, arguments))
            case "sqrt", [_]:
                return self._operation(function, self._numbers(function, arguments, "float"))
            case "floor", [_]:
                (number,) = self._numbers(function, arguments)
                floored = self._operation(function, [number]) if number.kind.type == "float" else number
                return as_type(floored, "int", self._feature)
        if function not in _FUNCTIONS:
            raise OptionError(f"there is no function {show(function)}. {suggest(function, _FUNCTIONS)}")
        takes = {"min": "2 to 32 values", "max": "2 to 32 values", "col": "a name in quotes"}.get(function, "one value")
        raise OptionError(f"`{function}` takes {takes}.")


def _joint_kind(operands: Sequence[Source]) -> Kind:
    return Kind(operands[0].kind.type, inexact=any(operand.kind.inexact for operand in operands))
