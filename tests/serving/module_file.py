"""A tf.Transform module, as a user would bring it."""

import tensorflow as tf
import tensorflow_transform as tft


def preprocessing_fn(inputs):
    words = tf.compat.v1.string_split(inputs["text"])
    word_ids = tft.compute_and_apply_vocabulary(words, top_k=12, num_oov_buckets=1, vocab_filename="words")
    indices, weights = tft.tfidf(word_ids, 13)
    letters = tf.strings.bytes_split(tf.strings.split(inputs["text"]))
    spread = tf.SparseTensor(
        tf.stack([tf.range(tf.size(inputs["size"], tf.int64)), inputs["size"] % 5], 1),
        inputs["price"],
        [tf.size(inputs["size"], tf.int64), 5],
    )
    tft.experimental.annotate_sparse_output_shape(spread, [5])
    tft.experimental.annotate_true_sparse_output(spread)
    return {
        "price": tft.scale_to_z_score(inputs["price"]),
        "size": tft.bucketize(inputs["size"], 4),
        "city": tft.compute_and_apply_vocabulary(inputs["city"], num_oov_buckets=2, vocab_filename="city"),
        "rooms": tft.scale_to_0_1(inputs["rooms"]),
        "tfidf_indices": indices,
        "tfidf_weights": weights,
        "letters": letters,
        "spread": spread,
        "target": tf.cast(inputs["sold"], tf.float32),
    }
