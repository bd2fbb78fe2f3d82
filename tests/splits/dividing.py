"""Runs a split rule over batches of rows with the plain functions, as the transforms do."""

from itertools import pairwise

import numpy as np
import pyarrow as pa

from featmill import Spec
from featmill.columns.rows import RECORD, Rows
from featmill.plan.plan import Plan
from featmill.splitting.base import LocalRule, RankedRule
from featmill.splitting.ranks import Range, Tally, range_borders, survey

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
        ranks, census, _ = rank([(*rule.sort_keys(rows), rows.tickets()) for rows in batches], range_rows)
        prepared = rule.prepare(census)
        found = [rule.assign(one, prepared).assignment for one in ranks]
    elif isinstance(rule, LocalRule):
        found = [rule.assign(rows) for rows in batches]
    else:
        found = [rule.assign(rows.numbers, total) for rows in batches]
    return np.array(rule.names)[np.concatenate(found)]


def rank(batches, range_rows):
    """Takes each batch's groups, values and tickets. Gives their ranks, the census, and each range's count of keys."""
    tallies = [Tally.of(groups, values) for groups, values, _ in batches]
    samples = [tally.sample(batch[2], range_rows) for tally, batch in zip(tallies, batches, strict=True)]
    borders, sent = range_borders(samples, range_rows), {}
    for sender, tally in enumerate(tallies):
        for index, keys, counts in tally.cut(borders):
            sent.setdefault(index, []).append((sender, keys, counts))
    blocks = [list(zip(*sent[index], strict=True)) for index in sorted(sent)]
    ranges = [Range.of(keys, counts) for _, keys, counts in blocks]
    surroundings, census = survey([one.outline() for one in ranges])
    answers = [[] for _ in tallies]
    for (senders, keys, _), one, around in zip(blocks, ranges, surroundings, strict=True):
        shares = np.split(one.answers(around), np.cumsum(list(map(len, keys)))[:-1])
        for sender, share in zip(senders, shares, strict=True):
            answers[sender].append(share)
    ranks = [tally.ranks(its) for tally, its in zip(tallies, answers, strict=True)]
    return ranks, census, [len(one.keys) for one in ranges]
