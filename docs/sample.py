"""Draw the leaves that the guide's examples use, into the current folder."""

import csv
from pathlib import Path

import numpy as np
from PIL import Image

from leafindex.cli.drawn import draw_collection, draw_leaf

SPECIES = ["Drawn alder", "Drawn birch", "Drawn hawthorn", "Drawn oak"]


def save(path: Path, species: str, seed: int, *, torn: bool = False) -> None:
    pixels = draw_leaf(species, seed)
    if torn:
        pixels[np.add(*np.indices(pixels.shape[:2])) < 600] = pixels[0, 0]
    path.parent.mkdir(parents=True, exist_ok=True)
    Image.fromarray(pixels).save(path, quality=90)


def write_table(path: Path, rows: list[list[object]]) -> None:
    with path.open("w", newline="") as file:
        csv.writer(file).writerows(rows)


def platform(folder: Path) -> None:
    """By Tuesday a name has been corrected, and four uploads have come, one of them cut short."""
    rows: list[list[object]] = [["photo_id", "file", "species", "obs_id", "contributor"]]
    for number in range(24):
        species, file = SPECIES[number % 4], f"uploads/{number}.jpg"
        save(folder / file, species, number)
        rows.append([f"p{number}", file, species, f"o{number}", f"user{number % 12}"])
    write_table(folder / "tuesday.csv", rows)
    (cut := folder / "uploads/23.jpg").write_bytes(cut.read_bytes()[:5000])
    rows[1][2] = "Drawn birch"
    write_table(folder / "monday.csv", rows[:21])


def seed_bank(folder: Path) -> None:
    """The last packet of birch holds oak."""
    for packet in range(12):
        label = ["Drawn alder", "Drawn oak", "Drawn birch"][packet // 4]
        for leaf in (1, 2):
            path = folder / "packets" / label / f"P{packet + 1}_{leaf}.jpg"
            save(path, "Drawn oak" if packet == 11 else label, 2 * packet + leaf)
    rows = [[f"packets/Drawn birch/P12_{leaf}.jpg", "Drawn oak"] for leaf in (1, 2)]
    write_table(folder / "corrections.csv", [["file", "label"], *rows])


def benchmark(folder: Path) -> None:
    for species in SPECIES:
        for seed in range(7):
            split = "train" if seed < 5 else "test"
            path = folder / split / species / f"{seed}.jpg"
            save(path, species, seed, torn=split == "test")


def draw_jobs(folder: Path) -> None:
    platform(folder)
    seed_bank(folder)
    benchmark(folder)


if __name__ == "__main__":
    draw_collection(Path("photos"), 5)
    for seed, name in enumerate(["unknown.jpg", "another.jpg"], 100):
        save(Path(name), "Drawn oak", seed)
    draw_jobs(Path())
