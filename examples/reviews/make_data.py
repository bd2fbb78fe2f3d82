"""Writes made-up product reviews, a line each, and their ratings in a file beside them.

usage: python make_data.py [FOLDER]        (default: data/ beside this file)
"""

import random
import sys
from pathlib import Path

THINGS = ["kettle", "lamp", "backpack", "keyboard", "tent", "café table"]
OPINIONS = {
    "good": ["works well", "is sturdy and light", "arrived early", "was worth every cent"],
    "bad": ["broke in a week", "is far too loud", "arrived dented", "was not worth it"],
}


def main(folder: Path, count: int = 600) -> None:
    draw = random.Random(0)
    ratings = draw.choices(list(OPINIONS), k=count)
    reviews = [
        " ".join(f"The {draw.choice(THINGS)} {draw.choice(OPINIONS[rating])}{draw.choice('.!')}" for _ in range(length))
        for rating, length in zip(ratings, draw.choices([1, 2, 3], k=count), strict=True)
    ]
    folder.mkdir(parents=True, exist_ok=True)
    for name, lines in {"reviews.txt": reviews, "ratings.txt": ratings}.items():
        (folder / name).write_text("".join(f"{line}\n" for line in lines), encoding="utf-8")


if __name__ == "__main__":
    main(Path(sys.argv[1]) if sys.argv[1:] else Path(__file__).parent / "data")
