"""Between Arrow's types and those of a spec."""

from collections.abc import Callable

import pyarrow as pa

from featmill.values.kinds import Kind, TypeName

_TESTS: dict[TypeName, tuple[Callable[[pa.DataType], bool], ...]] = {
    "int": (pa.types.is_integer,),
    "float": (pa.types.is_floating, pa.types.is_decimal),
    "bool": (pa.types.is_boolean,),
    "string": (pa.types.is_string, pa.types.is_large_string, pa.types.is_string_view),
    "bytes": (pa.types.is_binary, pa.types.is_large_binary, pa.types.is_binary_view, pa.types.is_fixed_size_binary),
    "timestamp": (pa.types.is_timestamp, pa.types.is_date),
}


def kind_of(type: pa.DataType) -> Kind | None:
    """Returns the kind that values of an Arrow type are naturally read as, or None if there is none."""
    shape = []
    while isinstance(type, pa.ListType | pa.LargeListType | pa.FixedSizeListType | pa.DictionaryType):
        if pa.types.is_map(type):
            return None
        if not pa.types.is_dictionary(type):
            shape.append(getattr(type, "list_size", None))
        type = type.value_type
    for name, tests in _TESTS.items():
        if any(test(type) for test in tests):
            return Kind(name, tuple(shape))
    return None


def in_lists(type: pa.DataType, kind: Kind) -> pa.DataType:
    """Returns the type inside as many lists as the kind has."""
    for _ in kind.shape:
        type = pa.list_(type)
    return type
