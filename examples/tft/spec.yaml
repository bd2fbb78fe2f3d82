# The penguins, through a tf.Transform function.
input:
  files: ../penguins/penguins.csv
  missing: [NA]
filter:
  body_mass_g: {present: true}
labels: [species]
features:
  species: {type: string, steps: [label]}
  island: {type: string}
  body_mass_g: {type: float}
preprocessing_fn: module.py:preprocessing_fn
