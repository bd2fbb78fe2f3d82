# 600 made-up reviews and their ratings, from two files whose lines correspond. Run make_data.py first.
input:
  files:
    aligned: {review: data/reviews.txt, rating: data/ratings.txt}
labels: [rating]
features:
  rating: {type: string, steps: [{label: {classes: [bad, good]}}]}
  words:
    from: review
    type: string
    steps:
      - lower
      - replace: {pattern: "([.!?,])", with: ' \1'}
      - split
      - truncate: 16
      - vocabulary: {reserved: [<pad>]}
      - pad: 16
  word_pairs: {from: review, type: string, steps: [lower, split, {ngrams: 2}, {hash: 1000}]}
  word_count: {from: review, type: string, steps: [split, length]}
