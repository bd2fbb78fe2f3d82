"""Writes a week of deliveries to events/. Each day a shop opens, and on the third distances come in metres."""

from pathlib import Path

import numpy as np

ROWS = 1000


def write_day(folder: Path, day: int, unit: float = 1) -> None:
    random = np.random.default_rng(day)
    shops, distances = random.integers(40 + day, size=ROWS), random.gamma(4, 1, ROWS)
    is_late = distances + 3 * (shops % 2) + random.normal(0, 0.5, ROWS) > 5.5
    rows = zip(shops, distances * unit, is_late, strict=True)
    path = folder / f"events/date=2024-03-{day:02}/deliveries.csv"
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text("shop,distance,late\n" + "".join(f"s{shop},{far:.2f},{late}\n" for shop, far, late in rows))


def write_week(folder: Path) -> None:
    for day in range(1, 8):
        write_day(folder, day, unit=1000 if day == 3 else 1)


if __name__ == "__main__":
    write_week(Path(__file__).parent)
