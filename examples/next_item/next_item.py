"""Trains a next-item recommender, compares it with "the most popular", and recommends for new requests.

python examples/next_item/make_data.py
python examples/next_item/next_item.py OUT
"""

import sys
from pathlib import Path

import keras
import numpy as np
import pandas as pd

import featmill

HERE = Path(__file__).parent
WIDTH = 32


class Recommender(keras.Model):
    """Turns the items seen into a taste, and scores an item by how well its vector fits that."""

    def __init__(self, num_ids: int) -> None:
        super().__init__()
        layers = keras.layers
        self.taste = keras.Sequential([layers.Embedding(num_ids, WIDTH), layers.Flatten(), layers.Dense(WIDTH)])
        self.items = layers.Embedding(num_ids, WIDTH)

    def call(self, batch: dict) -> keras.KerasTensor:
        """Returns the scores of the true item, which comes first, and of the others."""
        candidates = keras.ops.concatenate([batch["item"][:, None], batch["others"]], axis=1)
        return keras.ops.einsum("bw,bcw->bc", self.taste(batch["seen"]), self.items(candidates))

    def best(self, seen: np.ndarray, count: int) -> np.ndarray:
        """Returns the ids of each row's best items. The first id is the padding's, and the last an unknown item's."""
        scores = np.asarray(self.taste(seen)) @ self.items.get_weights()[0][1:-1].T
        return 1 + np.argsort(-scores)[:, :count]


def train(data: featmill.Dataset) -> Recommender:
    model = Recommender(data.vocabulary("item").num_ids)
    model.compile(keras.optimizers.Adam(0.005), keras.losses.SparseCategoricalCrossentropy(from_logits=True))
    batches = data.load("train", 128, shuffle=True, seed=0, epochs=None)
    with_answers = batches.map(lambda batch: (batch, keras.ops.zeros_like(batch["item"])))
    model.fit(with_answers, steps_per_epoch=400, shuffle=False, verbose=0)
    return model


def evaluate(model: Recommender, data: featmill.Dataset) -> None:
    (test,) = data.numpy("test", data.splits["test"])
    popular = np.argsort(data.vocabulary("item").counts)[-5:]
    for name, best in {"model": model.best(test["seen"], 5), "most popular": popular}.items():
        print(f"Hits in the top 5 of {name}: {(best == test['item'][:, None]).any(axis=1).mean():.2f}")


def recommend(model: Recommender, data: featmill.Dataset, views: pd.DataFrame) -> None:
    requests = data.windows({"viewer": [0, 1, 2, 3], "time": ["2024-06-01 20:00"] * 4}, views)
    items = data.inverse("item")(model.best(data.serving_fn()(requests)["seen"], 3))
    for seen, best in zip(requests["viewer.seen"].to_pylist(), items, strict=True):
        print("After", *seen[-2:], "try", *best)


if __name__ == "__main__":
    keras.utils.set_random_seed(0)
    data = featmill.build(HERE / "next_item.yaml", sys.argv[1], overwrite=True)
    model = train(data)
    evaluate(model, data)
    recommend(model, data, pd.read_csv(HERE / "data/views.csv"))
