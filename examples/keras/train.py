"""Builds a data set, trains a Keras 3 classifier on it, and saves the model with its preprocessing as one SavedModel.

    python examples/keras/train.py examples/penguins/penguins.yaml OUT

It takes any spec that has one label of classes, and features that are single numbers or ids.
"""

import argparse
from pathlib import Path

import keras
import tensorflow as tf

import featmill

BATCH_SIZE = 128
STEPS = 600


def make_model(data: featmill.Dataset, label: str) -> keras.Model:
    """The manifest says which features are ids, and how many ids each has."""
    inputs, columns = {}, []
    for name, facts in data.manifest["features"].items():
        if name == label:
            continue
        is_id = facts["categorical"]
        inputs[name] = keras.Input((), dtype="int64" if is_id else "float32", name=name)
        layer = keras.layers.Embedding(facts["bounds"][1] + 1, 8) if is_id else keras.layers.Reshape([1])
        columns.append(layer(inputs[name]))
    hidden = keras.layers.Dense(64, activation="relu")(keras.layers.Concatenate()(columns))
    model = keras.Model(inputs, keras.layers.Dense(len(data.classes(label)), activation="softmax")(hidden))
    model.compile(keras.optimizers.Adam(0.003), "sparse_categorical_crossentropy", metrics=["accuracy"])
    return model


def train(spec: str, out: Path) -> float:
    """Returns the accuracy on `test`."""
    data = featmill.build(spec, out / "data", overwrite=True)
    (label,) = data.manifest["labels"]
    keras.utils.set_random_seed(0)
    model = make_model(data, label)
    batches = data.load("train", BATCH_SIZE, shuffle=True, seed=0, epochs=None, label=label)
    model.fit(batches, steps_per_epoch=STEPS, shuffle=False, verbose=0)

    def predict(features: dict[str, tf.Tensor]) -> dict[str, tf.Tensor]:
        scores = model(features)
        return {"class": tf.gather(data.classes(label), tf.argmax(scores, axis=1)), "scores": scores}

    data.export(predict, out / "model", overwrite=True)
    return model.evaluate(data.load("test", 1024, label=label), verbose=0, return_dict=True)["accuracy"]


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("spec")
    parser.add_argument("out", type=Path)
    arguments = parser.parse_args()
    print(f"Accuracy on test: {train(arguments.spec, arguments.out):.3f}")
