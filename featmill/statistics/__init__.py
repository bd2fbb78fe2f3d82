"""Statistics of the raw and the encoded features of each split, what they warn of, and the drift between builds."""

SUMMARY = "stats/summary.json"
