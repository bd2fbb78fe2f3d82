"""What `Dataset.inverse` gives: a feature's steps, undone in NumPy or in TensorFlow."""
