"""The scripts in examples/keras."""

import os
import runpy
import subprocess
import sys

from tests.building import PENGUINS, ROOT, SHARED, needs_shared

# Runs a script as if the packages that are named first were not installed.
WITHOUT = """
import gc, runpy, sys
gc.disable()  # A quarter of the time of the imports.
banned, *sys.argv = sys.argv[1:]
sys.modules.update(dict.fromkeys(banned.split(",")))
runpy.run_path(sys.argv[0], run_name="__main__")
"""


def run(script, *arguments, without, cwd=ROOT):
    # Other tests import tf.Transform, which sets this variable to switch `tf.keras` to Keras 2.
    environment = {name: value for name, value in os.environ.items() if name != "TF_USE_LEGACY_KERAS"}
    command = [sys.executable, "-c", WITHOUT, without, ROOT / "examples/keras" / script, *arguments]
    done = subprocess.run(command, capture_output=True, text=True, cwd=cwd, env=environment, timeout=900)
    assert done.returncode == 0, done.stderr[-3000:]
    return done.stdout.split()


def test_it_trains_and_predicts_from_raw_values_with_only_tensorflow(tmp_path):
    assert float(run("train.py", PENGUINS, tmp_path / "out", without="tensorflow_transform")[-1]) > 0.85
    moved = (tmp_path / "out/model").rename(tmp_path / "model")
    (tmp_path / "out").rename(tmp_path / "gone")
    without = "featmill,apache_beam,tensorflow_transform,tfx_bsl,pyarrow"
    assert run("predict.py", moved, without=without, cwd=tmp_path) == ["Adelie", "Gentoo", "Chinstrap"]


@needs_shared
def test_it_scores_84_percent_on_adult(tmp_path):
    import tensorflow as tf

    train = runpy.run_path(str(ROOT / "examples/keras/train.py"))["train"]
    try:
        assert train(str(SHARED / "specs/adult.yaml"), tmp_path) >= 0.84
    finally:
        tf.random.set_seed(None)  # The script sets it for the whole process.
