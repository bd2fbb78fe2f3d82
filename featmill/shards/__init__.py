"""The bytes of a data set: Examples, TFRecord frames, gzip, and the schema that describes them."""
