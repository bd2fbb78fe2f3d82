import numpy as np
import tensorflow as tf


def listed(tensor):
    if isinstance(tensor, tf.SparseTensor):
        tensor = tf.RaggedTensor.from_sparse(tensor)
    return tensor.to_list() if isinstance(tensor, tf.RaggedTensor) else tensor.numpy().tolist()


def assert_same(served, expected, rtol=1e-6):
    """The same features, each of the same class, type, nesting and values."""
    assert served.keys() == expected.keys()
    for name, tensor in served.items():
        assert (type(tensor), tensor.dtype) == (type(expected[name]), expected[name].dtype), name
        parts = (tf.nest.flatten(one, expand_composites=True) for one in (tensor, expected[name]))
        for ours, theirs in zip(*parts, strict=True):
            if ours.dtype.is_floating:
                np.testing.assert_allclose(ours, theirs, rtol=rtol, atol=1e-7, err_msg=name, strict=True)
            else:
                np.testing.assert_array_equal(ours, theirs, err_msg=name, strict=True)


def whole_split(data, split="train", **options):
    return next(iter(data.load(split, batch_size=data.splits[split], **options)))


def raw_examples(columns):
    """Serialized Examples of columns that hold single values, flat lists or None."""
    for row in zip(*columns.values(), strict=True):
        example = tf.train.Example()
        for name, value in zip(columns, row, strict=True):
            for one in value if isinstance(value, list) else [] if value is None else [value]:
                feature = example.features.feature[name]
                if isinstance(one, str):
                    feature.bytes_list.value.append(one.encode())
                elif isinstance(one, float):
                    feature.float_list.value.append(one)
                else:
                    feature.int64_list.value.append(int(one))
        yield example.SerializeToString()
