input:
  quote: '"'
  multiline: false
  encoding: utf-8
  skip_rows: 0
  trim: true
  missing: [NA]
  files: [/tmp/penguins/penguins.csv]
  join: []
  types: {}
derive: {}
filter: {}
features:
  species:
    type: string
    shape: []
    check: {}
    optional: false
    steps: [label]
  island:
    type: string
    shape: []
    check: {}
    optional: false
    steps:
    - vocabulary:
        min_count: 1
        oov_buckets: 1
        reserved: []
        fit: true
  sex:
    type: string
    shape: []
    check: {}
    optional: false
    steps:
    - fill: {value: unknown}
    - vocabulary:
        min_count: 1
        oov_buckets: 1
        reserved: []
        fit: true
  bill_length_mm:
    type: float
    shape: []
    check: {min: 20, max: 80}
    optional: false
    steps: [zscore]
  body_mass_g:
    type: float
    shape: []
    check: {}
    optional: false
    steps:
    - bucketize: {buckets: 4}
labels: [species]
unlabeled: []
split:
  sizes: {train: 0.7, val: 0.15, test: 0.15}
  in_order: false
rejects: {max_fraction: 0.01}
output: {shard_size: 256000000, shuffle: true, compression_level: 2, path_template: '{split}/{split}-{shard:05}-of-{shards:05}.tfrecord.gz',
  serving: true, report: false}
seed: 0
