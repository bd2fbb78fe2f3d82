"""Data sets whose records hold their own numbers, from TensorFlow's writer, with shards of any sizes."""

import hashlib
import json

import numpy as np
import tensorflow as tf

import featmill

LOADERS = ["load", "numpy"]
FEATURES = {
    "n": {"type": "int", "shape": []},
    "half": {"type": "float", "shape": []},
    "series/up": {"type": "int", "shape": [3]},
    "series/down": {"type": "int", "shape": [3]},
    "words": {"type": "string", "shape": [None]},
    "odd": {"type": "int", "shape": []},
}


def example(n, labelled=True):
    message = tf.train.Example()
    features = message.features.feature
    features["n"].int64_list.value.append(n)
    features["half"].float_list.value.append(n / 2)
    features["series/up"].int64_list.value.extend([n, n + 1, n + 2])
    features["series/down"].int64_list.value.extend([n, n - 1, n - 2])
    features["words"].bytes_list.value.extend([b"w%d" % n] * (n % 7))
    if labelled:
        features["odd"].int64_list.value.append(n % 2)
    return message.SerializeToString(deterministic=True)


def write_records(path, numbers, compression="GZIP", labelled=True):
    with tf.io.TFRecordWriter(str(path), compression) as writer:
        for n in numbers:
            writer.write(example(n, labelled))


def numbered(folder, unlabeled=(), **shard_sizes):
    """The numbers run from 0 through the splits in order."""
    splits, first = {}, 0
    for split, sizes in shard_sizes.items():
        shards = []
        for index, size in enumerate(sizes):
            path = folder / f"{split}-{index}.tfrecord.gz"
            write_records(path, range(first, first + size), labelled=split not in unlabeled)
            content = path.read_bytes()
            facts = {"bytes": len(content), "sha256": hashlib.sha256(content).hexdigest()}
            shards.append({"path": path.name, "records": size} | facts)
            first += size
        splits[split] = {"rows": sum(sizes), "records": sum(sizes), "shards": shards}
    rows = {"read": first, "accepted": first, "rejected": 0, "filtered": 0}
    manifest = {"format_version": 1, "rows": rows, "files": {}, "labels": ["odd"], "unlabeled": list(unlabeled)}
    (folder / "manifest.json").write_text(json.dumps(manifest | {"splits": splits, "features": FEATURES}))
    return featmill.open(folder)


def number_batches(batches):
    return [np.asarray(batch["n"]).tolist() for batch in batches]


def numbers(batches):
    return [n for batch in number_batches(batches) for n in batch]


def plain(value):
    """Tensors, ragged tensors and arrays of arrays as Python lists."""
    if isinstance(value, dict):
        return {name: plain(item) for name, item in value.items()}
    if isinstance(value, tf.RaggedTensor):
        return value.to_list()
    if isinstance(value, tuple):
        return tuple(map(plain, value))
    if isinstance(value, bytes):
        return value
    array = np.asarray(value, object if getattr(value, "dtype", None) is tf.string else None)
    return [plain(item) for item in array] if array.dtype == object and array.ndim else array.tolist()
