"""Builds the penguins from featmill's stages, with a step of its own between them.

Run it as `python examples/stages/chain.py out/chain`.
"""

import sys
from pathlib import Path

import apache_beam as beam
import pyarrow as pa
import pyarrow.compute as pc

import featmill
from featmill.transforms import EncodeFeatures, FitFeatures, ReadRecords, SplitRecords, ValidateRecords, WriteShards

PENGUINS = Path(__file__).parent.parent / "penguins" / "penguins.csv"
COLUMNS = {"species": "string", "island": "string", "body_mass_g": "float", "flipper_length_mm": "float"}
FEATURES = {
    "species": {"type": "string", "steps": ["label"]},
    "island": {"type": "string", "steps": ["vocabulary"]},
    "body_mass_g": {"type": "float", "steps": ["zscore"]},
    "stoutness": {"type": "float", "steps": [{"bucketize": {"buckets": 4}}]},
}
SPLIT = {"sizes": {"train": 0.8, "val": 0.1, "test": 0.1}, "stratify_by": "species"}


def add_stoutness(batch: pa.RecordBatch) -> pa.RecordBatch:
    return batch.append_column("stoutness", pc.divide(batch["body_mass_g"], batch["flipper_length_mm"]))


def main(output: str) -> None:
    with beam.Pipeline("FnApiRunner") as pipeline:
        rows = pipeline | ReadRecords(PENGUINS, COLUMNS, options={"missing": ["NA"]}) | beam.Map(add_stoutness)
        validated = rows | ValidateRecords(FEATURES)
        splits = validated["records"] | SplitRecords(SPLIT)
        fit = splits["train"] | FitFeatures(FEATURES, labels=["species"])
        encoded = {
            name: batches | f"Encode {name}" >> EncodeFeatures(FEATURES, fit) for name, batches in splits.items()
        }
        _ = {name: result["records"] for name, result in encoded.items()} | WriteShards(output, fitted=fit)

        rejects = [result["rejects"] for result in (validated, *encoded.values())] | beam.Flatten()
        _ = rejects | beam.Map(lambda reject: print("Rejected:", reject["feature"], "is", reject["reason"]))
    print(featmill.open(output).splits)


if __name__ == "__main__":
    main(sys.argv[1])
