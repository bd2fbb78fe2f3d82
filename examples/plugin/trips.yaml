plugins: [geo.py]
input:
  files: trips.csv
split:
  sizes: {train: 1.0}
features:
  km_to_paris:
    from: lat
    type: float
    steps: [{km_to: {with: [lon], place: [48.8566, 2.3522]}}]
