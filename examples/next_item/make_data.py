"""Writes a made-up catalogue of 200 episodes in 20 series, and a log of who watched which.

Most often a viewer goes on with the series, and otherwise turns to any episode, more likely one of a popular series.

usage: python make_data.py [FOLDER]        (default: data/ beside this file)
"""

import random
import sys
from datetime import datetime, timedelta
from pathlib import Path

EPISODES = [f"s{series:02}e{episode}" for series in range(1, 21) for episode in range(10)]
POPULARITY = [1 / (1 + at // 10) for at in range(len(EPISODES))]


def main(folder: Path, viewers: int = 500) -> None:
    draw, views = random.Random(0), ["viewer,time,item"]
    for viewer in range(viewers):
        time, at = datetime(2024, 1, 1), 9
        for _ in range(draw.randint(10, 30)):
            goes_on = at % 10 < 9 and draw.random() < 0.7
            at = at + 1 if goes_on else draw.choices(range(len(EPISODES)), POPULARITY)[0]
            time += timedelta(minutes=draw.randint(30, 3000))
            views.append(f"{viewer},{time},{EPISODES[at]}")
    folder.mkdir(parents=True, exist_ok=True)
    for name, lines in {"views.csv": views, "catalogue.csv": ["item", *EPISODES]}.items():
        (folder / name).write_text("\n".join(lines) + "\n")


if __name__ == "__main__":
    main(Path(sys.argv[1]) if sys.argv[1:] else Path(__file__).parent / "data")
