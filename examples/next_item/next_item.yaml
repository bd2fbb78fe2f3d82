# From a viewer's last five items to the next. Run make_data.py first.
input:
  files: data/views.csv
windows:
  viewer:
    per: [viewer]
    order_by: time
    ties: input_order
    columns:
      seen: {list: item, last: 5}
split:                          # each viewer's last two views are held out
  order_by: time
  per: [viewer]
  sizes: {train: rest, val: 1, test: 1}
labels: [item]
features:
  item:
    type: string
    steps:
      - vocabulary: {name: item, reserved: [<pad>], include: {files: data/catalogue.csv, column: item}}
  seen:
    from: viewer.seen
    steps: [{vocabulary: {name: item, fit: false}}, {pad: {length: 5, at: start}}]
  others:                       # what the model learns to rank below the item
    from: item
    type: string
    steps: [{vocabulary: {name: item, fit: false}}, {negatives: 20}]
