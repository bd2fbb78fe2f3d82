"""Finds wanted columns whose keys first appear after the rows that `inspect` looked at."""

import json
import re
from collections.abc import Iterable
from functools import reduce

import pyarrow as pa
import pyarrow.compute as pc

from featmill.readers.base import similar_names
from featmill.readers.json.blocks import parse_rows
from featmill.readers.nested import Fields, Path
from featmill.readers.python_rows import leaf_paths

# Rows with more keys than this hold data in their keys, and nearly every one would have to be parsed in Python.
MOST_KEYS = 2000


class LateKeys:
    """Searches a piece's blocks in turn, until it has found every column. Only rows with a new key are parsed.

    Args:
        unseen: the wanted columns that the file's first rows lack.
        from_folders: those that a folder gives, unless the file has them too.

    Attributes:
        similar: the fields so far of which an unseen column may be a misspelling.
    """

    def __init__(self, unseen: Iterable[str], from_folders: Iterable[str], file: str) -> None:
        self._unseen, self._from_folders, self._file = set(unseen), set(from_folders), file
        self._paths: dict[Path, None] = {}
        self._keys: set[str] = set()
        self.similar: frozenset[str] = frozenset()

    def find(self, records: pa.Array) -> dict[str, Path]:
        """Returns the path of each column that these records are the first to have, by the rules of `Fields.find`."""
        if not self._unseen:
            if not self._from_folders:
                return {}
            records = _with_keys_like(records, self._from_folders)
        if not self._add_paths(records):
            return {}
        fields = Fields(self._paths)
        found = fields.find(self._unseen | self._from_folders, self._file, required=False)
        self._unseen -= found.keys()
        self._from_folders -= found.keys()
        self.similar = frozenset(near for name in self._unseen for near in similar_names(name, fields.columns))
        return found

    def _add_paths(self, records: pa.Array) -> bool:
        """Adds the paths of the records that have a new key. Returns whether there were any."""
        paths_before, count = len(self._paths), 4
        while len(records) and len(self._keys) <= MOST_KEYS:
            records = with_other_keys(records, self._keys)
            paths = [path for row in parse_rows(records[:count]) for path in leaf_paths(row)]
            self._paths.update(dict.fromkeys(paths))
            self._keys.update(key for path in paths for key in path)
            records, count = records[count:], 2 * count
        return len(self._paths) > paths_before


def with_other_keys(records: pa.Array, keys: set[str]) -> pa.Array:
    """Returns the records that may have a key, at any depth, that is not one of these."""
    if not keys:
        return records
    known_key, string_value = rf'"{_any_key(keys)}"\s*:', r'"(?:[^"\\]|\\.)*"\s*[,\]}]'
    has_only_known = pc.match_substring_regex(records, rf'^(?:[^"]|{known_key}|{string_value})*$')
    return records.filter(pc.invert(has_only_known))


def _with_keys_like(records: pa.Array, names: Iterable[str]) -> pa.Array:
    """The records that may have one of these columns. A search for one word in bytes is the quickest that RE2 has."""
    raw = records.view(pa.large_binary())
    keys = (_any_key([name.rpartition(".")[2]]) for name in names)
    return records.filter(reduce(pc.or_, (pc.match_substring_regex(raw, rf'(?i){key}"\s*:') for key in keys)))


def _any_key(keys: Iterable[str]) -> str:
    """A regular expression for these keys as JSON spells them, with and without escapes for what is not ASCII."""
    spellings = {json.dumps(key, ensure_ascii=escapes)[1:-1] for key in keys for escapes in (True, False)}
    return f"(?:{'|'.join(sorted(re.escape(text) for text in spellings if text.isprintable()))})"
