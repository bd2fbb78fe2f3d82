"""`Dataset.export` and `Dataset.request`: one SavedModel whose inputs and outputs are all dense and named."""
