"""The serving graph: its inputs, its export in tf.Transform's layout, and the check that it has no skew."""
