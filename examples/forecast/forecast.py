"""Trains a forecaster, compares it with "the same as yesterday", and forecasts from each station's newest reading.

python examples/forecast/make_data.py
python examples/forecast/forecast.py OUT
"""

import sys
from pathlib import Path

import keras
import numpy as np
import pandas as pd

import featmill

HERE = Path(__file__).parent


def train(data: featmill.Dataset) -> keras.Model:
    past = keras.Input((48,), name="past")
    model = keras.Model({"past": past}, keras.layers.Dense(12)(past))
    model.compile(keras.optimizers.Adam(0.003), "mae")
    batches = data.load("train", 64, shuffle=True, seed=0, epochs=None, features=["past"], label="future")
    model.fit(batches, steps_per_epoch=1500, shuffle=False, verbose=0)
    return model


def evaluate(model: keras.Model, data: featmill.Dataset) -> None:
    (test,) = data.numpy("test", data.splits["test"])
    to_kw, stations = data.inverse("future"), data.inverse("station")(test["station"])
    guesses = {"model": model.predict_on_batch({"past": test["past"]}), "yesterday": test["past"][:, 24:36]}
    for name, guess in guesses.items():
        errors = to_kw(guess, station=stations) - to_kw(test["future"], station=stations)
        print(f"Mean error of {name}: {np.abs(errors).mean():.1f} kW")


def forecast(model: keras.Model, data: featmill.Dataset, readings: pd.DataFrame) -> None:
    newest = readings.groupby("station").tail(1)
    features = data.serving_fn()(data.windows(newest, readings))
    loads = data.inverse("future")(model.predict_on_batch({"past": features["past"]}), newest)
    for station, hours in zip(newest["station"], loads, strict=True):
        print(f"Next 12 hours at {station}:", *(f"{load:.0f}" for load in hours))


if __name__ == "__main__":
    keras.utils.set_random_seed(0)
    data = featmill.build(HERE / "forecast.yaml", sys.argv[1], overwrite=True)
    model = train(data)
    evaluate(model, data)
    forecast(model, data, pd.read_csv(HERE / "data/load.csv"))
