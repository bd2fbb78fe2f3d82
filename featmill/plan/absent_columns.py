"""Judges columns that files lack. One that some file has is missing in the others, and one that none has is a mistake.

A header or a schema tells before the build. JSON and TFRecord may have a column in any row, so for a large input of
those only the build's tallies tell.
"""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace

from featmill.errors import counted, listing, show
from featmill.plan.plan import Plan
from featmill.readers.base import SAMPLE_BYTES, FileTally, InputFile, Layout, missing_column, similar_names
from featmill.readers.listing.units import WorkUnit
from featmill.storage.base import Files

_MOST_BYTES_TO_SEARCH = 64 << 20
_BYTES_TO_OPEN = 64 << 10
_FILES_TO_SEARCH_FOR_NEAR_NAMES = 16
# With no header to find, a file of these formats is not misread just because it lacks every column.
_SELF_DESCRIBING = ("parquet", "delta", "avro")
_KEYED = ("jsonl", "json", "tfrecord")


def check_before_reading(plan: Plan, split: str, input_files: Sequence[InputFile], files: Files) -> None:
    """Raises `MissingColumnError` for the columns that the split's first file lacks, and a short search too."""
    its_files = [file for file in input_files if file.split == split]
    first = next(((file, layout) for file, layout in _layouts(plan, its_files, files) if layout.columns), None)
    if first is None:
        return
    file, layout = first
    _require_some_column(plan, file, layout, files)
    lacking = [*layout.absent, *layout.unseen]
    required = [name for name in lacking if _is_required(plan, split, name)]
    doubtful = [name for name in lacking if name not in required and _is_mistake(plan, name, [first], files)]
    nowhere = _found_nowhere(plan, required, its_files, files) + _found_nowhere(plan, doubtful, input_files, files)
    if nowhere:
        raise missing_column(nowhere[0], layout.columns, file.path, nowhere[1:])


def check_after_reading(plan: Plan, tallies: Iterable[FileTally], files: Files) -> list[str]:
    """A warning for each group of columns that the same files lack. Raises `MissingColumnError` for a mistake."""
    absent: dict[InputFile, frozenset[str]] = {}
    formats: dict[InputFile, str] = {}
    late_columns: set[str] = set()
    for tally in (tally for tally in tallies if tally.rows):
        formats[tally.file] = tally.settings.get("format", "")
        late_columns |= tally.similar_columns
        absent[tally.file] = absent.get(tally.file, tally.absent) & tally.absent
    if not any(absent.values()):
        return []
    asked = {split: set(plan.reader(split, files).asked_of_files) for split in plan.splits.given}
    without_any = [file for file, names in absent.items() if names >= asked[file.split] and formats[file] not in _KEYED]
    for file, layout in _layouts(plan, without_any, files):
        _require_some_column(plan, file, layout, files)
    by_files: dict[tuple[InputFile, ...], list[str]] = {}
    mistakes: list[tuple[str, list[str], InputFile]] = []
    for name in sorted(frozenset().union(*absent.values())):
        lacking = tuple(file for file, names in absent.items() if name in names)
        has_it = {file.split for file, names in absent.items() if name not in names and name in asked[file.split]}
        needs_it = {split for split in {file.split for file in lacking} - has_it if _is_required(plan, split, name)}
        if needs_it or not has_it:
            suspects = [file for file in lacking if file.split in needs_it or not needs_it]
            layouts = [
                (file, replace(layout, columns=(*layout.columns, *sorted(late_columns))))
                for file, layout in _layouts(plan, suspects[:_FILES_TO_SEARCH_FOR_NEAR_NAMES], files)
            ]
            if needs_it or _is_mistake(plan, name, layouts, files):
                columns = dict.fromkeys(column for _, layout in layouts for column in layout.columns)
                mistakes.append((name, list(columns), suspects[0]))
        by_files.setdefault(lacking, []).append(name)
    for name, its_columns, file in mistakes[:1]:
        raise missing_column(
            name, its_columns, file.path, [other for other, *_ in mistakes[1:] if other in absent[file]]
        )
    return [_warning(names, lacking, len(absent)) for lacking, names in by_files.items()]


def _warning(names: list[str], lacking: Sequence[InputFile], total: int) -> str:
    which = f"The column {show(names[0])} is" if len(names) == 1 else f"The columns {listing(names)} are"
    where = f"{len(lacking):,} of {counted(total, 'input file')}, such as {lacking[0].path}"
    return f"{which} absent from {where}, and so missing in all the rows from there."


def _layouts(plan: Plan, input_files: Iterable[InputFile], files: Files) -> Iterator[tuple[InputFile, Layout]]:
    readers = {split: plan.reader(split, files) for split in plan.splits.given}
    return ((file, readers[file.split].whole(file).layout) for file in input_files)


def _require_some_column(plan: Plan, file: InputFile, layout: Layout, files: Files) -> None:
    """Raises for a file with none of the spec's columns: it is another table, or has no header, or is misread."""
    asked = set(plan.reader(file.split, files).asked_of_files) - layout.from_folders.keys()
    may_lack_one = len(asked) == 1 and layout.settings["format"] in _SELF_DESCRIBING
    if layout.absent and asked <= set(layout.absent) and not may_lack_one:
        raise missing_column(layout.absent[0], layout.columns, file.path, layout.absent[1:])


def _is_required(plan: Plan, split: str, name: str) -> bool:
    """Whether the spec makes no sense for a split without this column."""
    if name in plan.spec.filter:
        return plan.spec.filter[name].present is not False
    users = [feature for feature in plan.features_of(split) if name in (column.name for column in feature.columns())]
    return not users or not all(feature.kind.optional for feature in users)


def _is_mistake(plan: Plan, name: str, layouts: list[tuple[InputFile, Layout]], files: Files) -> bool:
    """Whether an optional column must be in some file. A key may be in no row, unless it looks like a misspelling."""
    for file, layout in layouts:
        if name in layout.absent:
            return True
        unused = set(layout.columns) - plan.reader(file.split, files).wanted.keys()
        if similar_names(name, unused):
            return True
    return False


def _found_nowhere(plan: Plan, names: list[str], input_files: Sequence[InputFile], files: Files) -> list[str]:
    """Those of the names that no file has. None of them where there are too many rows to search before the build."""
    if not names:
        return []
    readers = {split: plan.reader(split, files) for split in plan.splits.given}
    left, searched_bytes = names, 0
    for file in reversed(input_files):  # A column that was added is most likely in the last file.
        reader = readers[file.split]
        piece = reader.whole(file)
        lacking = {*piece.layout.absent, *piece.layout.unseen, *set(left).difference(reader.asked_of_files)}
        left = [name for name in left if name in lacking or not piece.layout.columns]
        if not set(left).isdisjoint(piece.layout.unseen):
            for batch in reader.batches(WorkUnit((file,), piece), SAMPLE_BYTES):
                left = [name for name in left if name in batch.tallies[0].absent or name not in piece.layout.unseen]
                searched_bytes += max(_BYTES_TO_OPEN, batch.cells.nbytes, batch.places.nbytes)
                if not left or searched_bytes > _MOST_BYTES_TO_SEARCH:
                    return []
        if not left:
            break
    return left
