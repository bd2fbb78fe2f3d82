"""The loader where it is used: in Keras, behind the tf.data service, and in a process with no TensorFlow."""

import json
import subprocess
import sys

import pytest

from tests.building import AS_GIVEN, ROOT, build, write

MIRRORED = """
import json, sys
import tensorflow as tf
cpu = tf.config.list_physical_devices("CPU")[0]
tf.config.set_logical_device_configuration(cpu, [tf.config.LogicalDeviceConfiguration()] * 2)
import keras
import featmill

data = featmill.open(sys.argv[1])
strategy = tf.distribute.MirroredStrategy(["CPU:0", "CPU:1"])
keras.utils.set_random_seed(0)
with strategy.scope():
    x = keras.Input((), name="x")
    model = keras.Model({"x": x}, keras.layers.Dense(1)(keras.layers.Reshape((1,))(x)))
    model.compile(keras.optimizers.SGD(0.1), "mse")
train = data.load("train[:90%]", 16, shuffle=True, seed=1, label="y", features="x")
model.fit(train, validation_data=data.load("train[90%:]", 16, label="y", features="x"), epochs=5, verbose=0)
print(json.dumps({
    "replicas": strategy.num_replicas_in_sync,
    "steps": int(model.optimizer.iterations.numpy()),
    "weights": [weight.item() for weight in model.get_weights()],
    "imported": [name for name in ("apache_beam", "tensorflow_transform") if name in sys.modules],
}))
"""

SERVICE = """
import json, sys
import tensorflow as tf
import featmill

service = tf.data.experimental.service
dispatcher = service.DispatchServer()
workers = [service.WorkerServer(service.WorkerConfig(dispatcher.target.removeprefix("grpc://"))) for _ in range(2)]
data = featmill.open(sys.argv[1])
table = data.vocabulary("id").table()

def looked_up(example):
    return {"pair": tf.stack([example["n"], table.lookup(example["letter"])])}

def pairs(**options):
    dataset = data.load("train", 16, map=looked_up, known_length=False, **options)
    batches = dataset.apply(service.distribute(service.ShardingPolicy.DYNAMIC, dispatcher.target))
    return sorted(pair for batch in batches for pair in batch["pair"].numpy().tolist())

print(json.dumps([pairs(), pairs(shuffle=True), pairs(shuffle=True, epochs=3)]))
"""

WITHOUT_TENSORFLOW = """
import json, sys
import featmill
heavy = ("tensorflow", "apache_beam", "tensorflow_transform")
at_first = [name for name in (*heavy, "numpy", "pyarrow") if name in sys.modules]
rows = sum(len(batch["x"]) for batch in featmill.open(sys.argv[1]).numpy("train", 16, shuffle=True))
print(json.dumps([at_first, rows, [name for name in heavy if name in sys.modules]]))
"""


@pytest.fixture(scope="module")
def line(tmp_path_factory):
    """y = 3x + 1."""
    folder = tmp_path_factory.mktemp("line")
    rows = "".join(f"{n},{n % 5 - 2},{3 * (n % 5 - 2) + 1},{'abbccc'[n % 6]}\n" for n in range(200))
    features = {
        "n": {"type": "int"},
        "x": {"type": "float"},
        "y": {"type": "float"},
        "letter": {"type": "string"},
        "id": {"from": "letter", "type": "string", "steps": ["vocabulary"]},
    }
    spec = {"input": {"files": write(folder / "line.csv", "n,x,y,letter\n" + rows)}, "features": features}
    return build(spec | AS_GIVEN | {"output": {"shards": 4, "shuffle": False}}, folder / "out")


def run(script, data, launcher=()):
    """Without the garbage collector, which takes a quarter of the time of importing TensorFlow."""
    command = [*launcher, sys.executable, "-c", f"import gc; gc.disable(){script}", data.path]
    done = subprocess.run(command, capture_output=True, text=True, cwd=ROOT, timeout=300)
    assert done.returncode == 0, done.stderr
    return json.loads(done.stdout.splitlines()[-1])


def test_keras_fits_under_a_mirrored_strategy(line, monkeypatch):
    monkeypatch.delenv("TF_USE_LEGACY_KERAS", raising=False)
    result = run(MIRRORED, line)
    assert (result["replicas"], result["steps"], result["imported"]) == (2, 5 * 12, [])
    assert result["weights"] == pytest.approx([3, 1], abs=0.01)


def test_numpy_imports_neither_tensorflow_nor_beam(line):
    assert run(WITHOUT_TENSORFLOW, line) == [[], 200, []]


@pytest.mark.services
def test_a_pipeline_with_a_vocabulary_table_runs_on_the_data_service(line):
    """Its servers can't be told to listen on loopback alone, so they get a network that has nothing else."""
    alone = ["unshare", "--net", "--map-root-user", "sh", "-c", 'ip link set lo up && exec "$@"', "sh"]
    expected = [[n, [2, 1, 1, 0, 0, 0][n % 6]] for n in range(200)]
    assert run(SERVICE, line, alone) == [expected, expected, sorted(expected * 3)]
