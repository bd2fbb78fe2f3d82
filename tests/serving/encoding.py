"""Runs featmill in a process that can import neither TensorFlow nor Beam, and compares NumPy batches."""

import pickle
import subprocess
import sys

import numpy as np

BLOCKING = """
import sys
sys.modules.update(dict.fromkeys(["tensorflow", "tensorflow_text", "tensorflow_transform", "tfx_bsl", "apache_beam"]))
"""
ENCODING = """
import pickle, featmill
data, calls = featmill.open(sys.argv[1]), pickle.load(sys.stdin.buffer)
sys.stdout.buffer.write(pickle.dumps([data.encode(**call) for call in calls]))
"""


def run_without_tensorflow(program, *arguments, given=b""):
    command = [sys.executable, "-c", BLOCKING + program, *map(str, arguments)]
    done = subprocess.run(command, input=given, capture_output=True, timeout=600)
    assert done.returncode == 0, done.stderr.decode()[-3000:]
    return done.stdout


def encoded_elsewhere(data, calls):
    """What `data.encode` gives for each mapping of arguments."""
    return pickle.loads(run_without_tensorflow(ENCODING, data.path, given=pickle.dumps(calls)))


def assert_same_batch(ours, theirs, name=""):
    """The same names, nesting, types and values, to the last bit."""
    assert type(ours) is type(theirs), name
    if isinstance(ours, dict):
        assert list(ours) == list(theirs)
        for key in ours:
            assert_same_batch(ours[key], theirs[key], key)
    elif isinstance(ours, np.ndarray) and ours.dtype == object:
        assert (ours.shape, ours.dtype) == (theirs.shape, theirs.dtype), name
        for pair in zip(ours.flat, theirs.flat, strict=True):
            assert_same_batch(*pair, name)
    else:
        np.testing.assert_array_equal(ours, theirs, err_msg=name, strict=True)
