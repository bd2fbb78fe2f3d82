"""Calls exported models as TF Serving does, in a process that has no featmill, and holds the results to records."""

import pickle
import subprocess
import sys

import numpy as np

from tests.loading.numbered import plain

# A session is fed and fetched by the tensor names in the SignatureDef, which only dense tensors have.
SERVER = """
import gc, pickle, sys
gc.disable()
sys.modules.update(dict.fromkeys(["featmill", "apache_beam", "tensorflow_transform", "tfx_bsl", "pyarrow"]))
import tensorflow as tf
calls, has_text_ops = pickle.load(sys.stdin.buffer)
if has_text_ops:
    import tensorflow_text
results = []
for folder, request in calls:
    with tf.compat.v1.Session(graph=tf.Graph()) as session:
        signature = tf.compat.v1.saved_model.load(session, ["serve"], folder).signature_def["serving_default"]
        assert set(signature.inputs) == set(request), (list(signature.inputs), list(request))
        feeds = {signature.inputs[name].name: values for name, values in request.items()}
        results.append(session.run({name: info.name for name, info in signature.outputs.items()}, feeds))
sys.stdout.buffer.write(pickle.dumps(results))
"""


def served(calls, has_text_ops=False):
    """The outputs for each model's folder and request."""
    given = pickle.dumps(([(str(folder), request) for folder, request in calls], has_text_ops))
    done = subprocess.run([sys.executable, "-c", SERVER], input=given, capture_output=True, timeout=900)
    assert done.returncode == 0, done.stderr.decode()[-3000:]
    return pickle.loads(done.stdout)


def unpadded(outputs, name, shape):
    """An output as the nested lists that `load` gives."""
    rows = plain(outputs[name])
    if (present := outputs.get(f"{name}__present")) is not None:
        return [(row if shape else [row]) if there else [] for row, there in zip(rows, plain(present), strict=True)]
    lengths = [plain(outputs[key]) for key in (f"{name}__length", f"{name}__length_2") if key in outputs]

    def cut(row, lengths):
        return [cut(row[at], [inner[at] for inner in lengths[1:]]) for at in range(lengths[0])] if lengths else row

    return [cut(row, [level[at] for level in lengths]) for at, row in enumerate(rows)]


def assert_records(outputs, data, batch):
    """The outputs are exactly the features of a loaded batch."""
    assert {name.split("__")[0] for name in outputs} == batch.keys()
    for name, expected in batch.items():
        found = unpadded(outputs, name, data.manifest["features"][name]["shape"])
        if not expected.dtype.is_floating:
            assert found == plain(expected), name
            continue
        for ours, theirs in zip(found, plain(expected), strict=True):
            np.testing.assert_allclose(ours, theirs, rtol=1e-5, atol=1e-6, err_msg=name, strict=True)
