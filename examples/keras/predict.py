"""Predicts from raw values with the penguins' model that train.py saved. It needs only TensorFlow.

python examples/keras/predict.py OUT/model
"""

import sys

import tensorflow as tf

model = tf.saved_model.load(sys.argv[1])
penguins = {
    "island": tf.constant(["Torgersen", "Biscoe", "Dream"]),
    "sex": tf.constant(["male", "female", ""]),
    "sex__present": tf.constant([True, True, False]),
    "bill_length_mm": tf.constant([39.1, 46.5, 51.3], tf.float64),
    "body_mass_g": tf.constant([3750.0, 4900.0, 3650.0], tf.float64),
}
for species in model.signatures["serving_default"](**penguins)["class"].numpy():
    print(species.decode())
