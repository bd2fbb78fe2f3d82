"""`tf.image.resize` in NumPy. `nearest` and plain `bilinear` give the same pixels, and the others are within one."""

from collections.abc import Callable

import numpy as np

# TensorFlow's plain `bicubic` takes its weights from a table with so many steps between two pixels.
_CUBIC_STEPS = 1024


def resized(pixels: np.ndarray, height: int, width: int, method: str, antialias: bool) -> np.ndarray:
    """Takes and gives integers of the shape [height, width, channels]."""
    if method == "nearest":
        rows, columns = (_nearest(*sizes) for sizes in zip(pixels.shape, (height, width), strict=False))
        return pixels[rows][:, columns]
    if method == "bilinear" and not antialias:
        result = _bilinear(pixels, height, width)
    else:
        turned = _weighted_rows(pixels, height, method, antialias).swapaxes(0, 1)
        result = _weighted_rows(turned, width, method, antialias).swapaxes(0, 1)
    return np.clip(np.rint(result), 0, np.iinfo(pixels.dtype).max).astype(pixels.dtype)


def _centers(before: int, after: int) -> np.ndarray:
    """Returns where each new pixel's center lies among the old ones, rounded as TensorFlow rounds it."""
    return (np.arange(after, dtype=np.float32) + np.float32(0.5)) * (np.float32(before) / np.float32(after))


def _nearest(before: int, after: int) -> np.ndarray:
    return np.minimum(_centers(before, after).astype(np.int64), before - 1)


def _neighbours(before: int, after: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Returns the old pixels on either side of each new one, and the share of the second."""
    places = _centers(before, after) - np.float32(0.5)
    lower, upper = (np.clip(side(places).astype(np.int64), 0, before - 1) for side in (np.floor, np.ceil))
    return lower, upper, places - np.floor(places)


def _bilinear(pixels: np.ndarray, height: int, width: int) -> np.ndarray:
    above, below, down = _neighbours(pixels.shape[0], height)
    left, right, across = _neighbours(pixels.shape[1], width)

    def between(first: np.ndarray, second: np.ndarray, share: np.ndarray) -> np.ndarray:
        return first + (second.astype(np.float32) - first) * share

    top, bottom = (between(pixels[rows][:, left], pixels[rows][:, right], across[:, None]) for rows in (above, below))
    return between(top, bottom, down[:, None, None])


def _cubic(distances: np.ndarray) -> np.ndarray:
    """Keys' kernel."""
    near = (1.5 * distances - 2.5) * distances**2 + 1
    far = ((2.5 - 0.5 * distances) * distances - 4) * distances + 2
    return np.where(distances < 1, near, far)


# Each method's radius, and its weight for a distance within that.
_KERNELS: dict[str, tuple[int, Callable[[np.ndarray], np.ndarray]]] = {
    "bilinear": (1, lambda distances: 1 - distances),
    "bicubic": (2, _cubic),
    "lanczos3": (3, lambda distances: np.sinc(distances) * np.sinc(distances / 3)),
}


def _weighted_rows(pixels: np.ndarray, count: int, method: str, antialias: bool) -> np.ndarray:
    """Returns `count` rows, each a weighted mean of the old rows near it."""
    before, scale = len(pixels), len(pixels) / count
    centers = _centers(before, count).astype(np.float64)[:, None]
    if method == "bicubic" and not antialias:
        centers = np.rint(centers * _CUBIC_STEPS) / _CUBIC_STEPS
    stretch = max(scale, 1) if antialias else 1
    reach = (scale + 1) / 2 if method == "area" else _KERNELS[method][0] * stretch
    rows = np.floor(centers - reach).astype(np.int64) + np.arange(int(2 * reach) + 2)
    distances = np.abs(rows + 0.5 - centers)
    weights = (
        np.minimum(reach - distances, min(scale, 1)) if method == "area" else _KERNELS[method][1](distances / stretch)
    )
    weights = np.where((distances < reach) & (rows >= 0) & (rows < before), weights, 0)
    weights = (weights / weights.sum(axis=1, keepdims=True)).astype(np.float32)
    result = np.zeros((count, *pixels.shape[1:]), np.float32)
    for nth_rows, nth_weights in zip(np.clip(rows, 0, before - 1).T, weights.T, strict=True):
        result += pixels[nth_rows] * nth_weights[:, None, None]
    return result
