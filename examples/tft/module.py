"""A tf.Transform module. spec.yaml runs it."""

import tensorflow_transform as tft


def preprocessing_fn(inputs: dict) -> dict:
    return {
        "species": inputs["species"],
        "island": tft.compute_and_apply_vocabulary(inputs["island"], num_oov_buckets=1, vocab_filename="island"),
        "mass": tft.scale_to_z_score(inputs["body_mass_g"]),
        "mass_quartile": tft.bucketize(inputs["body_mass_g"], 4),
    }
