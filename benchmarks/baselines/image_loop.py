"""Decodes each image and writes it with `tf.io.TFRecordWriter`, in one loop. It makes no splits or shuffle.

usage: image_loop.py DIR OUT_FILE GZIP|NONE
"""

import sys
from pathlib import Path

import tensorflow as tf


def main(folder: str, out: str, compression: str) -> None:
    paths = sorted(Path(folder).glob("*/*.jpg"))
    classes = sorted({path.parent.name for path in paths})
    with tf.io.TFRecordWriter(out, "" if compression == "NONE" else compression) as writer:
        for path in paths:
            content = path.read_bytes()
            tf.io.decode_jpeg(content)
            example = tf.train.Example()
            example.features.feature["image"].bytes_list.value.append(content)
            example.features.feature["label"].int64_list.value.append(classes.index(path.parent.name))
            writer.write(example.SerializeToString())


if __name__ == "__main__":
    main(*sys.argv[1:])
