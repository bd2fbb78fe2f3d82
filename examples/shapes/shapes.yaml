# 120 drawings of two classes, a folder for each, in several sizes and modes. Run make_data.py first.
input:
  format: files
  files: data/*/*
split:
  sizes: {train: 0.8, val: 0.1, test: 0.1}
  stratify_by: folder
labels: [label]
features:
  image:
    from: content
    type: image
    steps:
      - channels: 3
      - resize: {height: 32, width: 32, aspect: crop, antialias: true}
      - store: jpeg
  label: {from: folder, type: string, steps: [label]}
