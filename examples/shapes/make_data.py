"""Draws circles and squares of many sizes, in a folder for each class. Some are JPEGs, and some grey PNGs.

usage: python make_data.py [FOLDER]        (default: data/ beside this file)
"""

import random
import sys
from pathlib import Path

from PIL import Image, ImageDraw


def main(folder: Path, count: int = 60) -> None:
    draw = random.Random(0)
    for shape in ("circle", "square"):
        (folder / shape).mkdir(parents=True, exist_ok=True)
        for number in range(count):
            width, height, radius = draw.randint(64, 128), draw.randint(64, 128), draw.randint(10, 28)
            image = Image.new("RGB", (width, height), "white")
            box = (width // 2 - radius, height // 2 - radius, width // 2 + radius, height // 2 + radius)
            pen, color = ImageDraw.Draw(image), tuple(draw.randrange(200) for _ in "RGB")
            (pen.ellipse if shape == "circle" else pen.rectangle)(box, fill=color)
            if number % 4:
                image.save(folder / shape / f"{number:03}.jpg")
            else:
                image.convert("L").save(folder / shape / f"{number:03}.png")


if __name__ == "__main__":
    main(Path(sys.argv[1]) if sys.argv[1:] else Path(__file__).parent / "data")
