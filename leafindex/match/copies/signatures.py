"""Numbers that a thumbnail shares with its copies, and a table that finds them again.

They come from the thumbnail alone, so every index has what they need, and no fit changes them.
"""

from collections.abc import Iterable, Mapping, Sequence
from itertools import product

import cv2
import numpy as np
from numpy.typing import NDArray

from leafindex.match.cache.runs import Run, concatenate
from leafindex.match.copies.thumbnail import Silhouette, Thumbnail

Signatures = Mapping[str, NDArray[np.int16]]
"""By kind, (signatures, width). Those of two copies lie within `_RADIUS` of each other."""

_RADIUS = 64
_KEY_WIDTH = 4  # a signature is filed under its first few numbers
_CORNERS = np.array(list(product((0, 1), repeat=_KEY_WIDTH)))
_FREQUENCIES, _HARMONICS = 6, 8
_WIDTHS = {"frame": _FREQUENCIES**2 - 1, "silhouette": 2 * _HARMONICS + 3}
_MOST = {"frame": 24, "silhouette": 3}
_FRAME_TOLERANCE = 0.12  # of the signature's length
_COLOUR_TOLERANCE, _SHAPE_TOLERANCE = 6, 0.018  # grey levels, and of the silhouette's radius
_EDGE_TOLERANCE = 0.3  # pixels


def signatures(thumbnail: Thumbnail) -> Signatures:
    blank = thumbnail.grey.std() < 1
    found = {
        "frame": [] if blank else [_frame_signature(thumbnail)],
        "silhouette": [silhouette_signature(one) for one in thumbnail.silhouettes.values()],
    }
    return {
        kind: (np.reshape(rows, (-1, _WIDTHS[kind])) * _RADIUS).round().astype(np.int16)
        for kind, rows in found.items()
    }


def _frame_signature(thumbnail: Thumbnail) -> NDArray[np.float64]:
    """Resizing, mirroring and quarter turns change only the signs and the order of a spectrum."""
    small = cv2.resize(thumbnail.grey, (32, 32), interpolation=cv2.INTER_AREA)
    steps = np.arange(_FREQUENCIES)
    spectrum = np.abs(cv2.dct(small)[:_FREQUENCIES, :_FREQUENCIES]) * np.add.outer(steps, steps)
    sums, gaps = spectrum + spectrum.T, np.abs(spectrum - spectrum.T)
    numbers = np.where(steps[:, None] <= steps, sums, gaps).ravel()[1:]
    return np.asarray(numbers / (np.linalg.norm(numbers) + 1e-3) / _FRAME_TOLERANCE)


def silhouette_signature(silhouette: Silhouette) -> NDArray[np.float64]:
    """Its colour and Fourier descriptor, which also outlast any turn, and a crop that spares it."""
    sizes = np.abs(np.fft.fft(silhouette.points))
    harmonics = np.concatenate([sizes[: -_HARMONICS - 1 : -1], sizes[2 : _HARMONICS + 1]])
    # A pixel more or less changes a small or thin shape a great deal.
    shape = harmonics / max(sizes[1] * _SHAPE_TOLERANCE, len(sizes) * _EDGE_TOLERANCE)
    colour = silhouette.colour / _COLOUR_TOLERANCE
    return np.concatenate([[silhouette.level], shape[:1], colour, shape[1:]])


def signature_run(images: Iterable[tuple[int, Signatures]]) -> Run:
    found, run = dict(images), {}
    for kind, width in _WIDTHS.items():
        rows = [one[kind] for one in found.values()]
        run[f"{kind}:rows"] = np.concatenate([np.empty((0, width), np.int16), *rows])
        run[f"{kind}:keys"] = _keys(run[f"{kind}:rows"][:, :_KEY_WIDTH] // _RADIUS)
        run[f"{kind}:ordinals"] = np.array(
            [ordinal for ordinal, one in found.items() for _ in one[kind]], np.int64
        )
    return merge_signature_runs([run])


def merge_signature_runs(runs: Sequence[Run]) -> Run:
    run = concatenate(runs)
    orders = {kind: run[f"{kind}:keys"].argsort(kind="stable") for kind in _WIDTHS}
    return {name: array[orders[name.partition(":")[0]]] for name, array in run.items()}


def near(runs: Sequence[Run], query: Signatures, allowed: NDArray[np.bool_]) -> set[int]:
    """For each of the query's signatures, the few nearest allowed images within the radius."""
    found: set[int] = set()
    for kind, rows in query.items():
        for row in rows:
            keys = _keys((row[:_KEY_WIDTH] - _RADIUS // 2) // _RADIUS + _CORNERS)
            ranked: list[tuple[float, int]] = []
            for run in runs:
                starts, stops = run[f"{kind}:keys"].searchsorted([keys, keys + 1])
                counts = stops - starts
                at = np.repeat(stops - counts.cumsum(), counts) + np.arange(counts.sum())
                ordinals, theirs = run[f"{kind}:ordinals"][at], run[f"{kind}:rows"][at]
                distances = _distances(row, theirs)
                kept = (distances <= _RADIUS) & (ordinals < len(allowed))
                kept[kept] = allowed[ordinals[kept]]
                ranked += zip(distances[kept].tolist(), ordinals[kept].tolist(), strict=True)
            found.update(ordinal for _, ordinal in sorted(ranked)[: _MOST[kind]])
    return found


def _distances(row: NDArray[np.int16], rows: NDArray[np.int16]) -> NDArray[np.float32]:
    """Whatever is within the radius also lies in one of the cells that `near` reads."""
    gaps = np.abs(rows - row.astype(np.float32))
    return np.asarray(
        np.maximum(np.linalg.norm(gaps, axis=1), 2 * gaps[:, :_KEY_WIDTH].max(axis=1))
    )


def _keys(cells: NDArray[np.integer]) -> NDArray[np.int64]:
    return np.asarray(cells.astype(np.int64) @ 1024 ** np.arange(_KEY_WIDTH))
