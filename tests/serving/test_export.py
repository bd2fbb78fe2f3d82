"""The skew check, and the process that a local build exports in."""

import contextlib
import os
import subprocess
import sys
import time

import psutil
import pytest

from featmill import DataError
from featmill.steps.hash import Hash
from tests.building import PENGUINS, ROOT, build, write


def test_a_broken_form_fails_the_build_and_names_the_feature_and_the_row(tmp_path, monkeypatch):
    import tensorflow as tf

    right = Hash.serve
    monkeypatch.setattr(Hash, "serve", lambda step, values, context: right(step, tf.strings.lower(values), context))
    spec = {
        "input": {"files": write(tmp_path / "a.csv", "n,city\n1,rome\n2,oslo\n3,Lima\n4,kyiv\n")},
        "features": {"n": {"type": "int"}, "city": {"type": "string", "steps": [{"hash": 1000}]}},
        "split": {"sizes": {"train": 1.0}},
        "output": {"serving": True},
    }
    with pytest.raises(DataError, match=r"Skew in the feature 'city' at .*a\.csv, record 3: the record holds \[\d+\]"):
        build(spec, tmp_path / "out")
    assert not (tmp_path / "out/manifest.json").exists()


def python(script, *arguments, **options):
    environment = {name: value for name, value in os.environ.items() if name != "TF_USE_LEGACY_KERAS"}
    environment |= options.pop("env", {})
    command = [sys.executable, "-c", script, *arguments]
    return subprocess.Popen(command, cwd=ROOT, env=environment, stdout=subprocess.PIPE, text=True, **options)


BUILD_AND_SERVE = """
import sys, featmill, psutil
data = featmill.build(sys.argv[1], sys.argv[2])
print("tensorflow" in sys.modules, psutil.Process().children(), data.manifest["serving"]["rows_checked"] > 250)
sys.modules["apache_beam"] = sys.modules["tensorflow_transform"] = None
for name in [name for name in sys.modules if name.startswith(("featmill", "apache_beam."))]:
    del sys.modules[name]
import featmill, tensorflow as tf
serve = featmill.open(sys.argv[2]).serving_fn()
served = serve({"island": ["Biscoe"], "bill_length_mm": [40], "body_mass_g": [9000]})
print(served["island"].numpy(), served["body_mass_g"].numpy(), tf.keras.__version__[0])
"""


def test_a_build_needs_no_tensorflow_and_serving_no_beam(tmp_path):
    output, _ = python(BUILD_AND_SERVE, PENGUINS, tmp_path / "out").communicate(timeout=600)
    assert output.splitlines() == ["False [] True", "[0] [3] 3"]


WAITING = """
import sys, featmill, psutil
from featmill.serving import process
with process.export_process(featmill.Spec.load(sys.argv[1])):
    (child,) = psutil.Process().children()
    print(child.pid, flush=True)
    sys.stdin.readline()
    process.begin("job", None)
    try:
        process.result("job")
    except featmill.DataError as error:
        print(error)
"""


def test_the_process_ends_with_a_killed_build(tmp_path):
    with python(WAITING, PENGUINS, stdin=subprocess.PIPE, env={"TMPDIR": str(tmp_path)}) as parent:
        child = psutil.Process(int(parent.stdout.readline()))
        parent.kill()
    # An orphan may stay a zombie where nothing reaps it, as in a container.
    with contextlib.suppress(psutil.NoSuchProcess):
        for _ in range(1200):
            if child.status() == psutil.STATUS_ZOMBIE:
                break
            time.sleep(0.1)
        assert child.status() == psutil.STATUS_ZOMBIE
    assert not list(tmp_path.iterdir())


def test_a_killed_process_fails_the_build(tmp_path):
    with python(WAITING, PENGUINS, stdin=subprocess.PIPE, env={"TMPDIR": str(tmp_path)}) as parent:
        psutil.Process(int(parent.stdout.readline())).kill()
        assert "serving graph was ended by signal 9" in parent.communicate("\n", timeout=300)[0]
