"""Runs a split rule over batches of rows with the plain functions, as the transforms do."""

from collections import Counter
from dataclasses import replace
from itertools import pairwise

import numpy as np
import pyarrow as pa

from featmill import Spec
from featmill.columns.rows import RECORD, Rows
from featmill.plan.plan import Plan
from featmill.rounds.base import POSITION, Range
from featmill.rounds.typed_batch import PART_BITS
from featmill.splitting.base import LocalRule, RankedRule
from featmill.splitting.ranks import Census, Ranking, Tally

_TYPES = {int: "int", float: "float", str: "string", bool: "bool"}


def plan_for(columns, **sections):
    features = {name: {"type": _TYPES[type(values[0])]} for name, values in columns.items()}
    return Plan.of(Spec(features=features, **sections))


def rows_of(plan, columns, start=0, stop=None):
    arrays = {one.columns()[0].key: pa.array(columns[one.name][start:stop]) for one in plan.features}
    count = len(next(iter(arrays.values())))
    return Rows(arrays | {RECORD: pa.array(np.arange(count))}, None, plan.spec.seed, np.arange(count) + start)


def divide(split, columns, batch_rows=10**9, range_rows=10**9, seed=0):
    """The name of each row's split."""
    plan = plan_for(columns, split=split, seed=seed)
    rule, total = plan.splits.divider, len(next(iter(columns.values())))
    batches = [rows_of(plan, columns, *ends) for ends in pairwise([*range(0, total, batch_rows), total])]
    if isinstance(rule, RankedRule):
        ranks, census, _ = rank(list(map(rule.sort_keys, batches)), range_rows)
        prepared = rule.prepare(census)
        found = [rule.assign(one, prepared).assignment for one in ranks]
    elif isinstance(rule, LocalRule):
        found = [rule.assign(rows) for rows in batches]
    else:
        found = [rule.assign(rows.numbers, total) for rows in batches]
    return np.array(rule.names)[np.concatenate(found)]


def rank(batches, range_rows):
    """Takes each batch's groups and values. Gives their ranks, the census, and each range's count of keys."""
    ranking, range_bytes, sent = Ranking(), 32 * range_rows, {}
    tallies = [Tally.of(*batch) for batch in batches]
    entries = [tally.entries(part) for part, tally in enumerate(tallies)]
    borders = ranking.borders([ranking.sample(table, range_bytes) for table in entries], range_bytes)
    for index, piece in (cut for table in entries[::-1] for cut in ranking.cut(table, borders)):
        sent.setdefault(index, []).append(piece)
    ranges = [Range(index, borders, pa.concat_tables(sent[index]), None, str) for index in sorted(sent)]
    around = dict(ranking.survey(map(ranking.outline, ranges), borders)) if ranking.needs_survey(borders) else {}
    found = [answers for one in ranges for answers in ranking.answer(replace(one, surroundings=around.get(one.index)))]
    answers = pa.concat_tables(one.rows for one in found)
    parts = answers[POSITION].to_numpy() % (1 << PART_BITS)
    ranks = [tally.ranks(answers.filter(parts == part)) for part, tally in enumerate(tallies)]
    census = Census.of(sum((Counter(one.counts) for one in found), Counter()))
    return ranks, census, [len(one.of_input) for one in ranges]
