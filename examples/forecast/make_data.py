"""Writes 60 days of made-up hourly load for stations of very different sizes. A few hours are lost.

usage: python make_data.py [FOLDER]        (default: data/ beside this file)
"""

import math
import random
import sys
from datetime import datetime, timedelta
from pathlib import Path

# Each station's usual load in kW, and the hour of its peak.
STATIONS = {"harbour": (900, 7), "old town": (250, 19), "airport": (4000, 13)}


def main(folder: Path, days: int = 60) -> None:
    draw, lines = random.Random(0), ["station,hour,load"]
    for station, (usual, peak) in STATIONS.items():
        drift = 0.0
        for hour in range(24 * days):
            drift = 0.95 * drift + draw.gauss(0, 0.02)
            load = usual * (1 + 0.3 * math.cos((hour - peak) * math.tau / 24) + drift + draw.gauss(0, 0.03))
            if draw.random() > 0.002:
                lines.append(f"{station},{datetime(2024, 1, 1) + timedelta(hours=hour)},{load:.1f}")
    folder.mkdir(parents=True, exist_ok=True)
    (folder / "load.csv").write_text("\n".join(lines) + "\n")


if __name__ == "__main__":
    main(Path(sys.argv[1]) if sys.argv[1:] else Path(__file__).parent / "data")
