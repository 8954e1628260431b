"""Draw leaves of six made-up species, for the demo and for tests. A seed gives one leaf for ever."""

from dataclasses import dataclass
from pathlib import Path

import cv2
import numpy as np
from numpy.typing import NDArray
from PIL import Image

_SIDE = 640


@dataclass(frozen=True)
class Species:
    breadth: float
    """Half the blade's width, as a share of its length."""
    widest_at: float
    """From the base (0) to the tip (1)."""
    lobes: int
    lobe_depth: float
    teeth: int
    vein_pairs: int
    colour: tuple[int, int, int]


SPECIES = {
    "Drawn willow": Species(0.10, 0.40, 0, 0.0, 40, 14, (104, 140, 78)),
    "Drawn oak": Species(0.31, 0.62, 5, 0.42, 0, 5, (62, 104, 44)),
    "Drawn birch": Species(0.38, 0.26, 0, 0.0, 26, 7, (92, 142, 52)),
    "Drawn laurel": Species(0.21, 0.50, 0, 0.0, 0, 9, (40, 82, 46)),
    "Drawn hawthorn": Species(0.42, 0.45, 3, 0.55, 18, 3, (70, 122, 58)),
    "Drawn alder": Species(0.43, 0.66, 0, 0.0, 16, 6, (56, 108, 62)),
}


def draw_leaf(name: str, seed: int) -> NDArray[np.uint8]:
    """(640, 640, 3) RGB."""
    species, random = SPECIES[name], np.random.default_rng([list(SPECIES).index(name), seed])
    length, turn = _SIDE * random.uniform(0.58, 0.72), np.exp(1j * random.uniform(-2.1, -1.0))
    bend = random.uniform(-0.12, 0.12)

    def place(along: NDArray[np.float64], across: NDArray[np.float64]) -> NDArray[np.int32]:
        points = (along - 0.42 + 1j * (across + bend * along**2)) * length * turn + _SIDE / 2 * (
            1 + 1j
        )
        return np.stack([points.real, points.imag], axis=1).round().astype(np.int32)

    along = np.linspace(0, 1, 400)
    blade, veins = np.zeros((2, _SIDE, _SIDE), np.uint8)
    for side in (1, -1):
        margin = side * _half_width(species, along, random)
        cv2.fillPoly(
            blade, [np.concatenate([place(along, margin), place(along[::-1], 0 * along)])], (255,)
        )
        for start in (
            np.arange(species.vein_pairs) + random.uniform(0, 0.6, species.vein_pairs)
        ) / species.vein_pairs:
            end = min(start + 0.14, 0.99)
            reach = 0.92 * np.interp(end, along, margin) * np.linspace(0, 1, 12) ** 0.8
            cv2.polylines(
                veins, [place(np.linspace(start, end, 12), reach)], False, (150,), 1, cv2.LINE_AA
            )
    stalk = np.linspace(-0.18, 0.97, 40)
    cv2.polylines(blade, [place(stalk[:12], 0 * stalk[:12])], False, (255,), 5, cv2.LINE_AA)
    cv2.polylines(veins, [place(stalk, 0 * stalk)], False, (220,), 2, cv2.LINE_AA)
    mottle = sum(
        cv2.resize(
            random.normal(0, depth, (cells, cells)), (_SIDE, _SIDE), interpolation=cv2.INTER_CUBIC
        )
        for cells, depth in ((6, 5), (50, 4), (170, 5))
    )
    green = np.array(species.colour) + random.normal(0, 6, 3) + (mottle + 0.3 * veins)[..., None]
    cover = cv2.GaussianBlur(blade, (3, 3), 0)[..., None] / 255
    return np.asarray(
        (green * cover + random.uniform(238, 252) * (1 - cover)).clip(0, 255), np.uint8
    )


def _half_width(
    species: Species, along: NDArray[np.float64], random: np.random.Generator
) -> NDArray[np.float64]:
    skew = np.log(0.5) / np.log(species.widest_at * random.uniform(0.92, 1.08))
    width = species.breadth * random.uniform(0.9, 1.1) * np.abs(np.sin(np.pi * along**skew)) ** 0.8
    lobes = np.sin(np.pi * (species.lobes * along + random.uniform(-0.15, 0.15))) ** 4
    teeth = (species.teeth * random.uniform(0.9, 1.1) * along) % 1
    return np.asarray(width * (1 - species.lobe_depth * lobes) * (1 + 0.09 * teeth))


def draw_collection(folder: Path, leaves_each: int) -> None:
    """One subfolder a species, with seeds 0 to `leaves_each - 1`."""
    for name in SPECIES:
        (folder / name).mkdir(parents=True, exist_ok=True)
        for seed in range(leaves_each):
            if not (path := folder / name / f"{seed}.jpg").exists():
                Image.fromarray(draw_leaf(name, seed)).save(path, quality=90)
