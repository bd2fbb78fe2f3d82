"""Turns an expression's syntax into typed sources."""

import ast
import math
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import reduce
from itertools import pairwise

from featmill.columns.sources import Source
from featmill.errors import OptionError, show, suggest
from featmill.expressions.functions import Coalesce, Concat, OneOf, TextLength, TextSearch
from featmill.expressions.itemwise import over_lists
from featmill.expressions.lists import Item, ListLength, Reduction
from featmill.expressions.nodes import Cast, Choice, Connective, Constant, Operation, Snap
from featmill.expressions.operators import APPROXIMATED, OPERATORS
from featmill.expressions.syntax import PI, column_name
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
_MOST_ARGUMENTS = 32
_MOST_DIGITS = 15
# What each function takes.
_FUNCTIONS = {
    **dict.fromkeys(["abs", "sqrt", "floor", "ceil", "radians", *APPROXIMATED], "one value"),
    **dict.fromkeys(["min", "max"], f"a list, or 2 to {_MOST_ARGUMENTS} values"),
    **dict.fromkeys(["coalesce", "concat"], f"2 to {_MOST_ARGUMENTS} values"),
    **dict.fromkeys(["contains", "starts_with"], "a string, and the text to look for in quotes"),
    **dict.fromkeys(["sum", "mean"], "one list"),
    "atan2": "two values, y and x",
    "round": f"a value, and perhaps a number of digits from -{_MOST_DIGITS} to {_MOST_DIGITS}",
    "len": "one string or list",
    "col": "a name in quotes",
}
_DECLARE = "Declare a column's type in `input.types`, or a list's `type` and `shape` in `derive`."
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
    return over_lists(_cast(source, type, feature), feature)


def _cast(source: Source, type: TypeName | None, feature: str) -> Source:
    found = source.kind.type
    if type is None or type == found:
        return source
    if isinstance(source, Constant) and (found, type) in (("string", "timestamp"), ("string", "bytes")):
        return constant(source.value, type)
    if type not in ("int", "float", "timestamp") or found not in (*_WIDENING, "timestamp"):
        raise OptionError(f"this gives {source.kind}, which can't be read as {type}. Change `type`, or leave it out.")
    return Cast(Kind(type, inexact=source.kind.inexact and type == "float"), (source,), feature)


class Compiler:
    def __init__(self, feature: str, column: Callable[[str], Source]) -> None:
        self._feature = feature
        self._column = column

    def compile(self, node: ast.expr) -> Source:
        return over_lists(self._part(node), self._feature)

    def _part(self, node: ast.expr) -> Source:
        """The node as if each list in it were one of its items."""
        if (name := column_name(node)) is not None:
            return self._named(name, is_bare=isinstance(node, ast.Name))
        if (literal := _literal(node)) is not None:
            return constant(literal)
        match node:
            case ast.UnaryOp(op=ast.Not(), operand=operand):
                return self._operation("not", [self._condition(operand)])
            case ast.UnaryOp(op=ast.USub(), operand=operand):
                return self._operation("negative", self._numbers("-", [self._part(operand)]))
            case ast.BinOp(left=left, op=op, right=right) if type(op) in _SYMBOLS:
                return self._arithmetic(_SYMBOLS[type(op)], self._part(left), self._part(right))
            case ast.Compare(left=left, ops=ops, comparators=others) if all(type(op) in _SYMBOLS for op in ops):
                pairs = zip(ops, pairwise(map(self._part, [left, *others])), strict=True)
                return self._connected([self._comparison(_SYMBOLS[type(op)], pair) for op, pair in pairs], is_and=True)
            case ast.Compare(left=left, ops=[ast.In() | ast.NotIn() as op], comparators=[choices]):
                found = self._membership(self._part(left), choices)
                return found if isinstance(op, ast.In) else self._operation("not", [found])
            case ast.Subscript(value=value, slice=index):
                return self._item(self.compile(value), index.elts if isinstance(index, ast.Tuple) else [index])
            case ast.BoolOp(op=op, values=values):
                return self._connected([self._condition(value) for value in values], isinstance(op, ast.And))
            case ast.IfExp(test=test, body=body, orelse=orelse):
                branches = self._alike("if", [self._part(body), self._part(orelse)])
                return Choice(_joint_kind(branches), (self._condition(test), *branches), self._feature)
            case ast.Call(func=ast.Name(id=function), args=arguments, keywords=[]):
                return self._call(function, [self._part(argument) for argument in arguments])
        allowed = f"+ - * / // % **, comparisons, in, and, or, not, `A if C else B`, x[0], {', '.join(_FUNCTIONS)}"
        raise OptionError(f"{show(ast.unparse(node))} can't stand in an expression. There are: {allowed}.")

    def _named(self, name: str, is_bare: bool) -> Source:
        try:
            source = self._column(name)
        except OptionError:
            if name == PI and is_bare:
                return constant(math.pi)
            raise
        if source.kind.type in ("image", "tensor"):
            raise OptionError(f"an expression takes numbers, text and times, but {show(name)} is {source.kind}.")
        return source

    def _operation(self, symbol: str, operands: Sequence[Source], type: TypeName | None = None) -> Source:
        joint = _joint_kind(operands)
        inexact = (type or joint.type) == "float" and (joint.inexact or OPERATORS[symbol].inexact)
        return Operation(Kind(type or joint.type, inexact=inexact), tuple(operands), self._feature, symbol)

    def _condition(self, node: ast.expr) -> Source:
        source = self._part(node)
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
        return [_cast(operand, widest, self._feature) for operand in operands]

    def _alike(self, symbol: str, operands: Sequence[Source]) -> list[Source]:
        """The operands in one type. Text in quotes beside a time is a time."""
        types = {operand.kind.type for operand in operands}
        for special in ("timestamp", "bytes"):
            if special in types and all(one.kind.type == special or isinstance(one, Constant) for one in operands):
                return [_cast(operand, special, self._feature) for operand in operands]
        return list(operands) if len(types) == 1 else self._numbers(symbol, operands)

    def _arithmetic(self, symbol: str, left: Source, right: Source) -> Source:
        if left.kind.type == "timestamp" and isinstance(right, Constant) and right.kind.type == "string":
            right = _cast(right, "timestamp", self._feature)
        if result := _TIME_ARITHMETIC.get((left.kind.type, symbol, right.kind.type)):
            return self._operation(symbol, [left, right], result)
        operands = self._numbers(symbol, [left, right], "float" if symbol in ("/", "**") else "int")
        if symbol == "//" and operands[0].kind.type == "float":  # NumPy and TensorFlow define it differently.
            return self._operation("floor", [self._snapped(self._operation("/", operands))])
        return self._operation(symbol, operands)

    def _comparison(self, symbol: str, operands: Sequence[Source]) -> Source:
        alike = self._alike(symbol, operands)
        if symbol not in ("==", "!=") and alike[0].kind.type != "timestamp":
            alike = self._numbers(symbol, alike)
        return self._operation(symbol, alike, "bool")

    def _membership(self, value: Source, choices: ast.expr) -> Source:
        if isinstance(choices, ast.List | ast.Tuple | ast.Set):
            literals = [_literal(choice) for choice in choices.elts]
            if not literals or None in literals:
                raise OptionError("`in [...]` takes one or more numbers, or texts in quotes. Compare columns with ==.")
            value, *_ = self._alike("in", [value, *map(constant, literals)])
            typed = (constant(int(one) if type(one) is bool else one, value.kind.type).value for one in literals)
            return OneOf(Kind("bool"), (value,), self._feature, tuple(typed))
        items = self._part(choices)
        if not self._whole(items).kind.shape or self._whole(value).kind.shape:
            raise OptionError("`in` takes a single value and a list. For a part of a string, use contains(s, 'part').")
        matches = self._of_list("sum", self._whole(self._comparison("==", [value, items])))
        found = self._comparison(">", [matches, constant(0)])
        return Connective(Kind("bool"), (self._comparison("==", [value, value]), found), self._feature, is_and=True)

    def _item(self, source: Source, indices: Sequence[ast.expr]) -> Source:
        if len(indices) > len(source.kind.shape):
            raise OptionError(f"{source.kind} has too few dimensions for [ ] with {len(indices)}. {_DECLARE}")
        axis = 0
        for node in indices:
            index, shape = _literal(node), source.kind.shape
            if ast.unparse(node) == ":":
                axis += 1
                continue
            if type(index) is not int or abs(index) >= 2**31:
                raise OptionError(f"[ ] takes a whole number or `:`, as in x[0] and x[:, 2], not {ast.unparse(node)}.")
            if (size := shape[axis]) and not -size <= index < size:
                raise OptionError(f"{source.kind} has no item {index}. They are numbered from 0 to {size - 1}.")
            kind = replace(_joint_kind([source]), shape=(*shape[:axis], *shape[axis + 1 :]))
            source = Item(kind, (source,), self._feature, axis, index)
        return source

    def _whole(self, part: Source) -> Source:
        return over_lists(part, self._feature)

    def _of_list(self, function: str, lists: Source) -> Source:
        if function == "len":
            return ListLength(Kind("int"), (lists,), self._feature)
        if lists.kind.type != "timestamp" or function in ("sum", "mean"):
            lists = self._whole(*self._numbers(function, [lists], "float" if function == "mean" else "int"))
        return Reduction(_joint_kind([lists]), (lists,), self._feature, function)

    def _snapped(self, number: Source) -> Source:
        return Snap(number.kind, (number,), self._feature) if number.is_approximated else number

    def _rounded(self, function: str, number: Source, digits: int | None = None) -> Source:
        (number,) = self._numbers(function, [number])
        if number.kind.type == "int" and (digits or 0) >= 0:
            return number
        if digits is None:
            return _cast(self._operation(function, [self._snapped(number)]), "int", self._feature)
        there, back = "*/" if digits >= 0 else "/*"
        scale = constant(10.0 ** abs(digits))
        rounded = self._operation(function, [self._snapped(self._arithmetic(there, number, scale))])
        return self._arithmetic(back, rounded, scale)

    def _call(self, function: str, arguments: list[Source]) -> Source:
        types = [argument.kind.type for argument in arguments]
        match function, arguments:
            case "len" | "sum" | "mean" | "min" | "max", [one] if self._whole(one).kind.shape:
                return self._of_list(function, self._whole(one))
            case "min" | "max", [_, _, *_] if len(arguments) <= _MOST_ARGUMENTS:
                alike = self._alike(function, arguments)
                alike = alike if alike[0].kind.type == "timestamp" else self._numbers(function, alike)
                return reduce(lambda left, right: self._operation(function, [left, right]), alike)
            case "coalesce", [_, _, *_] if len(arguments) <= _MOST_ARGUMENTS:
                alike = self._alike(function, arguments)
                return Coalesce(_joint_kind(alike), tuple(alike), self._feature)
            case "abs", [_]:
                return self._operation(function, self._numbers(function, arguments))
            case ("sqrt" | "log" | "exp" | "sin" | "cos" | "tan", [_]) | ("atan2", [_, _]):
                return self._operation(function, self._numbers(function, arguments, "float"))
            case "asin" | "acos", [_]:  # A cosine of 1 must not come out as a little more.
                return self._operation(function, [self._snapped(*self._numbers(function, arguments, "float"))])
            case "radians", [_]:
                return self._operation("*", [*self._numbers(function, arguments, "float"), constant(math.pi / 180)])
            case "floor" | "ceil" | "round", [one]:
                return self._rounded(function, one)
            case "round", [one, Constant(value=int(digits))] if abs(digits) <= _MOST_DIGITS:
                return self._rounded(function, one, digits)
            case "concat", [_, _, *_] if len(arguments) <= _MOST_ARGUMENTS:
                if not set(types) <= {"string", "int"}:
                    raise OptionError(f"`concat` takes strings and integers, not {' and '.join(types)}. {_DECLARE}")
                return Concat(Kind("string"), tuple(arguments), self._feature)
            case "len", [one] if types[0] in ("string", "bytes"):
                return TextLength(Kind("int"), (one,), self._feature)
            case "contains" | "starts_with", [one, Constant(value=str(sought))] if types[0] == "string":
                return TextSearch(Kind("bool"), (one,), self._feature, function == "starts_with", sought)
        if function not in _FUNCTIONS:
            raise OptionError(f"there is no function {show(function)}. {suggest(function, _FUNCTIONS)}")
        given = " and ".join(str(self._whole(argument).kind) for argument in arguments) or "nothing"
        advice = f" {_DECLARE}" if function in ("len", "sum", "mean", "contains", "starts_with") else ""
        raise OptionError(f"`{function}` takes {_FUNCTIONS[function]}, but is given {given}.{advice}")


def _literal(node: ast.expr) -> bool | int | float | str | None:
    """The value that a node spells out, if it does."""
    match node:
        case ast.Constant(value=bool() | int() | float() | str() as value):
            return value
        case ast.Name(id="true" | "false" as word):
            return word == "true"
        case ast.UnaryOp(op=ast.USub(), operand=ast.Constant(value=int() | float() as number)):
            return -number
    return None


def _joint_kind(operands: Sequence[Source]) -> Kind:
    return Kind(operands[0].kind.type, inexact=any(operand.kind.inexact for operand in operands))
