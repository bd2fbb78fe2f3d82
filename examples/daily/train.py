"""Trains on the last builds as one data set, and exports the model to a folder if one is given.

python train.py 'builds/*' 4 [models/1]
"""

import sys

import keras

import featmill

data = featmill.open(sys.argv[1], last=int(sys.argv[2]))
keras.utils.set_random_seed(0)
shop, distance = keras.Input((), dtype="int64", name="shop"), keras.Input((), name="distance")
of_shop = keras.layers.Embedding(data.vocabulary("shop").num_ids, 1)(shop)
of_distance = keras.layers.Dense(1)(keras.ops.expand_dims(distance, 1))
model = keras.Model({"shop": shop, "distance": distance}, keras.ops.sigmoid(of_shop + of_distance))
model.compile(keras.optimizers.Adam(0.1), "binary_crossentropy", metrics=["accuracy"])
model.fit(data.load("train", 128, shuffle=True, seed=0, label="late"), epochs=3, shuffle=False, verbose=0)
_, accuracy = model.evaluate(data.load("val", 128, label="late"), verbose=0)
print(f"Trained on {data.splits['train']} records. Accuracy on val: {accuracy:.3f}")
if sys.argv[3:]:
    data.export(model, sys.argv[3])
