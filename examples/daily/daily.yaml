params:
  day: {type: timestamp}
  previous: {type: string, default: ""}
input:
  files: events/
  partitions:
    date: {one_of: ["${day}"]}
split:
  sizes: {train: 0.9, val: 0.1}
gate:
  min_rows: 500
  max_missing: 0.05
  against: "${previous}"
  max_js: 0.1
  features:
    shop: {max_oov: 0.1}
features:
  shop: {type: string, steps: [{vocabulary: {capacity: 200}}]}
  distance: {type: float, steps: [{fill: {with: mean}}, zscore]}
  late: {type: bool}
labels: [late]
