"""What do copies and bad uploads do to an index? Each run works on a scratch copy of it.

python -m benchmarks.copies found INDEX [SHEET.png]    does `duplicates` find each kind of copy?
python -m benchmarks.copies doubled INDEX QUERIES      a resized copy of every image is added
python -m benchmarks.copies uploads INDEX QUERIES      keys upload wrong labels, and right ones

INDEX's sources must be files. QUERIES is an index of other images, under the same profile.
"""

import io
import shutil
import sys
import tempfile
import time
from collections import Counter
from collections.abc import Callable, Sequence
from pathlib import Path

import numpy as np
from PIL import Image, ImageOps

import leafindex
from benchmarks.common import scratch_copy, stored_queries
from leafindex.coordinator.identify import identify
from leafindex.coordinator.query_image import QueryImage
from leafindex.index import Contributor

Random = np.random.Generator
Queries = Sequence[tuple[leafindex.Record, QueryImage]]
EACH_KIND, UPLOADS, TILE = 100, 20, 160


def tilted(image: Image.Image, random: Random) -> Image.Image:
    """By any angle, on a larger frame whose corners are black, white or the backdrop's colour."""
    fill = [(0, 0, 0), (255, 255, 255), image.getpixel((2, 2))][random.integers(3)]
    return image.rotate(random.uniform(5, 355), Image.Resampling.BICUBIC, True, fillcolor=fill)


def cropped(image: Image.Image, random: Random) -> Image.Image:
    """To 80% of each side, anywhere, so that the leaf is often cut."""
    (left, top), (width, height) = random.uniform(0, 0.2, 2), image.size
    return image.crop((left * width, top * height, (left + 0.8) * width, (top + 0.8) * height))


CHANGES: dict[str, Callable[[Image.Image, Random], Image.Image]] = {
    "re-saved": lambda image, _: image,
    "turned": lambda image, random: image.rotate(90 * int(random.integers(1, 4)), expand=True),
    "tilted": tilted,
    "mirrored": lambda image, _: ImageOps.mirror(image),
    "halved": lambda image, _: image.resize((image.width // 2, image.height // 2)),
    "cropped": cropped,
}


def found(folder: str, sheet: str | None = None) -> None:
    """Every copy has an original of its own, and must be paired with that."""
    random, kinds = np.random.default_rng(1), ["identical", *CHANGES]
    with scratch_copy(Path(folder)) as index, tempfile.TemporaryDirectory() as scratch:
        records, planted = list(index.records()), {}
        for number, at in enumerate(random.permutation(len(records))[: EACH_KIND * len(kinds)]):
            kind, original = kinds[number % len(kinds)], records[at]
            path = Path(scratch, f"{number}.jpg")
            if kind == "identical":
                shutil.copyfile(original.source, path)
            else:
                with Image.open(original.source) as file:
                    copy = CHANGES[kind](file.convert("RGB"), random)
                copy.save(path, quality=60 if kind == "re-saved" else 75)
            planted[original.source, str(path)] = kind
        index.ingest(scratch)
        started, pairs = time.process_time(), list(index.duplicates())
        print(f"{1000 * (time.process_time() - started) / len(index):.1f} core-ms an image")
        listed = Counter(planted.get((pair.earlier.source, pair.later.source)) for pair in pairs)
        for kind, count in Counter(planted.values()).items():
            print(f"{kind}: {listed[kind]} of {count}")
        others = [one for one in pairs if (one.earlier.source, one.later.source) not in planted]
        print(f"other pairs: {len(others)}")
        if sheet:
            draw(index, sorted(others, key=lambda pair: pair.score)[:100], sheet)


def draw(index: leafindex.Index, pairs: Sequence[leafindex.Duplicate], path: str) -> None:
    """Five pairs a row, for someone to judge."""
    sheet = Image.new("RGB", (5 * (2 * TILE + 8), (len(pairs) // 5 + 1) * (TILE + 4)), "blue")
    for number, pair in enumerate(pairs):
        for side, record in enumerate((pair.earlier, pair.later)):
            tile = ImageOps.contain(
                Image.open(io.BytesIO(index.thumbnail(record.id))), (TILE, TILE)
            )
            sheet.paste(tile, (number % 5 * (2 * TILE + 8) + side * TILE, number // 5 * (TILE + 4)))
    sheet.save(path)


def answers(index: leafindex.Index, queries: Queries) -> list[tuple[str, bool]]:
    """Each query's label, and whether that is confident."""
    index._writer.refitter.wait()
    snapshot = index._snapshots.snapshot()
    every = [identify(snapshot, [query], snapshot.voters(), top=1) for _, query in queries]
    return [(one.predictions[0].label, one.confident) for one in every]


def doubled(folder: str, queries_folder: str) -> None:
    with leafindex.open(queries_folder) as asked:
        queries = stored_queries(asked)
    with scratch_copy(Path(folder)) as index, tempfile.TemporaryDirectory() as scratch:

        def report(when: str) -> None:
            labels, confident = zip(*answers(index, queries), strict=True)
            right = np.equal(labels, [record.label for record, _ in queries])
            print(f"{when}: top-1 {right.mean():.3f}, confident {np.mean(confident):.3f}")

        index.compact()
        index._writer.refitter.now()
        report("before")
        for record in index.records():
            if record.label:
                Path(scratch, record.label).mkdir(exist_ok=True)
                with Image.open(record.source) as file:
                    ImageOps.scale(file, 0.75).save(Path(scratch, record.label, f"{record.id}.jpg"))
        index.ingest(scratch)
        report("after")


def uploads(folder: str, queries_folder: str) -> None:
    """The uploads are some of the queries, and all the others are asked before and after."""
    random = np.random.default_rng(0)
    with leafindex.open(queries_folder) as asked:
        queries = [one for one in stored_queries(asked) if one[0].label]
    records = [queries[at][0] for at in random.permutation(len(queries))]
    commonest = Counter(record.label for record in records).most_common(1)[0][0]
    with scratch_copy(Path(folder)) as index:
        index.compact()
        index._writer.refitter.now()
        labels = list(index.labels())
        one_species = [record for record in records if record.label == commonest][:UPLOADS]
        rest = [record for record in records if record not in one_species]

        def wrong(record: leafindex.Record) -> str:
            return str(random.choice([label for label in labels if label != record.label]))

        batches = {
            "wrong labels at random": [(one, wrong(one)) for one in rest[:UPLOADS]],
            "one species as a new label": [(one, "spam") for one in one_species],
            "right labels": [(one, one.label) for one in rest[UPLOADS : 6 * UPLOADS]],
        }
        sent = {record.id for batch in batches.values() for record, _ in batch}
        queries = [one for one in queries if one[0].id not in sent]
        before = answers(index, queries)
        for name, batch in batches.items():
            by = Contributor(name, curates=False)
            ids = [
                index.contribute(one.source, {"label": label}, by=by).record.id
                for one, label in batch
            ]
            held = sum(bool(record.held) for record in index.get_each(ids).values())
            after = answers(index, queries)
            changed = sum(old[0] != new[0] for old, new in zip(before, after, strict=True))
            print(f"{name}: {held} of {len(ids)} held, {changed} of {len(after)} answers changed")
            before = after


if __name__ == "__main__":
    {"found": found, "doubled": doubled, "uploads": uploads}[sys.argv[1]](*sys.argv[2:])
