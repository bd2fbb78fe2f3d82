"""Applies a split rule to batches of which only the schema is known.

A build orders given rows by a hash of the typed columns that its features and its rule read. Here those columns come
from the notes of the stage before. A column without a note counts as read, in the way that its Arrow type suggests.
"""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any, Self

import pyarrow as pa

from featmill.columns.rows import RECORD, Column, Rows
from featmill.errors import DataError, SpecError
from featmill.plan import content_order
from featmill.plan.given_specs import InputOptions, content_keys, plan_for_rows, spec_of_features
from featmill.plan.plan import Plan
from featmill.readers.batch_notes import Readings, noted_readings, with_readings
from featmill.readers.given_rows import GivenBatch, with_times
from featmill.readers.nested import arrow_leaves, reach
from featmill.rounds.typed_batch import convert_column
from featmill.spec.model import Spec
from featmill.spec.overrides import with_input_options
from featmill.spec.splits import Split
from featmill.splitting.base import LocalRule, Rule
from featmill.values.arrays import plain, whole
from featmill.values.arrow_kinds import kind_of
from featmill.values.kinds import Kind, TypeName
from featmill.values.literals import literal_text, parse_literal
from featmill.values.typed import usual_form

# The column of a staged part that holds each row as it came.
WHOLE_ROW = "whole row"
_NO_FEATURES = {"nothing": {"value": 0}}
_CHOSEN = "chosen split"


def provisional_plan(split: Split | Mapping[str, Any], options: InputOptions | None, seed: int) -> Plan:
    """Returns a plan with stand-ins for the types of the rule's columns. It knows the splits' names."""
    if not isinstance(split, Split | Mapping):
        raise SpecError('`split` is a dict as in a spec, such as {"sizes": {"train": 0.9, "test": 0.1}}.')
    spec = spec_of_features(_NO_FEATURES, options, split=split, seed=seed)
    rule = spec.split or Split()
    types: dict[str, TypeName] = dict.fromkeys(rule.columns(), "string")
    if rule.order_by:
        types[rule.order_by] = "timestamp" if _has_dates(rule) else "float"
    return plan_for_rows(with_input_options(spec, types=types | spec.input.types))


def plan_for_parts(provisional: Plan) -> Plan:
    """Returns the plan that `SplitParts` runs on what `BatchSplitter.hashed` makes.

    Ranked rules work on keys of any type. A local rule needs the true types, so it has already chosen by then.
    """
    spec = provisional.spec
    if not isinstance(provisional.splits.divider, LocalRule):
        ordinals = {spec.split.order_by: "int"} if spec.split and spec.split.order_by else {}
        return plan_for_rows(with_input_options(spec, types=spec.input.types | ordinals))
    split = {"by_column": _CHOSEN, "names": dict(enumerate(provisional.splits.names))}
    return plan_for_rows(spec_of_features(_NO_FEATURES, {"types": {_CHOSEN: "int"}}, split=split))


def _has_dates(rule: Split) -> bool:
    try:
        for cutoff in (rule.cutoffs or {}).values():
            parse_literal(literal_text(cutoff), "float")
    except ValueError:
        return True
    return False


def takeable(table: pa.Table) -> pa.Table:
    """Returns the table with no dictionaries and no views, since Arrow can't merge and reorder all of those."""
    for index, field in enumerate(table.schema):
        if isinstance(field.type, pa.DictionaryType | pa.RunEndEncodedType) or "_view" in str(field.type):
            table = table.set_column(index, field.name, plain(usual_form(whole(table.column(index)))))
    return table


def common_schema(schemas: Iterable[pa.Schema]) -> pa.Schema:
    """Returns a schema that can hold every batch, with their notes."""
    distinct = {schema.serialize().to_pybytes(): schema for schema in schemas}
    ordered = [distinct[key] for key in sorted(distinct)]
    try:
        schema = pa.unify_schemas(ordered, promote_options="permissive")
    except pa.ArrowException as error:
        advice = "Give each column one type, or put ValidateRecords before it."
        raise DataError(f"The rows given to SplitRecords don't agree: {error}. {advice}") from None
    schema = pa.schema(field.with_nullable(True) for field in schema)
    readings = {name: columns for given in ordered for name, columns in noted_readings(given).items()}
    return with_readings(schema, readings) if readings else schema


def conformed(table: pa.Table, schema: pa.Schema) -> pa.Table:
    """Returns the table in that schema, with nulls for a column that it lacks."""
    names = set(table.column_names)
    arrays = [table[field.name] if field.name in names else pa.nulls(len(table)) for field in schema]
    return pa.table(arrays, schema.names).cast(schema)


@dataclass(frozen=True)
class BatchSplitter:
    """`read` has the columns that features are taken to read."""

    schema: pa.Schema
    read: list[Column]

    @classmethod
    def of(cls, schema: pa.Schema, spec: Spec, stated: Mapping[str, TypeName]) -> tuple[Self, Spec]:
        """Returns the splitter, and the provisional spec with true types in place of those that are not `stated`."""
        rule, noted = spec.split or Split(), noted_readings(schema)
        inferred = _inferred_kinds(schema, noted)
        types = dict(stated)
        for name in rule.columns().keys() - stated.keys():
            if noted.get(name):
                types[name] = noted[name][0].kind.type
            elif name == rule.order_by and _has_dates(rule):
                types[name] = "timestamp"
            else:
                types[name] = _natural_type(schema, name) or spec.input.types[name]
        read = [column for columns in noted.values() for column in columns]
        for name, kind in inferred.items():
            if name not in rule.columns():
                read.append(Column(name, Kind(stated.get(name, kind.type), kind.shape)))
        return cls(schema, read), with_input_options(spec, types=types)

    def hashed(self, plan: Plan, for_parts: Plan, table: pa.Table, given: GivenBatch, accepted: Rows) -> pa.Table:
        """Returns the accepted rows for `OrderTables`: each as a whole, and the keys that `for_parts` reads."""
        table = table.take(accepted.arrays[RECORD])
        readable = with_times(table, {})
        typed = {key: accepted.arrays[key] for key in content_keys(plan)[0]}
        for column in self.read:
            if column.key not in typed:
                cells = reach(readable, column.name)
                typed[column.key] = convert_column(cells, column, given.raw.conventions, accepted.files).values
        rule = _rule(plan)
        if isinstance(rule, LocalRule):
            keys = [pa.array(rule.assign(accepted))]
        else:
            keys = [
                pa.array(key.ordinals(accepted)) if "order_by" in key.where else key.values(accepted)
                for key in rule.keys
            ]
        names = [key.source.columns()[0].key for key in _rule(for_parts).keys]
        whole_rows = table.to_struct_array().combine_chunks()
        staged = dict(zip(names, keys, strict=True)) | {WHOLE_ROW: whole_rows}
        return content_order.hashed_apart(staged, typed, whole_rows)


def _rule(plan: Plan) -> Rule:
    if plan.splits.divider is None:
        raise TypeError("The spec has no split rule.")
    return plan.splits.divider


def _natural_type(schema: pa.Schema, name: str) -> TypeName | None:
    try:
        kind = kind_of(reach(schema.empty_table(), name).type)
    except KeyError:
        return None
    return kind.type if kind else None


def _inferred_kinds(schema: pa.Schema, noted: Readings) -> dict[str, Kind]:
    """Returns the kind of each column that has no note. The fields of a struct are columns, named `a.b`."""
    kinds, empty = {}, schema.empty_table()
    for field in schema:
        if field.name in noted or "map<" in str(field.type):
            continue
        for name in map(".".join, arrow_leaves(field.type, (field.name,))):
            kind = kind_of(reach(empty, name).type)
            if kind and name not in noted:
                kinds[name] = kind
    return kinds
