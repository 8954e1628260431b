"""Do answers survive wrong labels, and another order of arrival?

    python -m benchmarks.wrong_labels GALLERY QUERIES

The gallery's stored descriptors are written to a new index in a random order: once as they are, and
once with another label, drawn at random, on 10% of them. GALLERY's fit must be up to date.
"""

import sys
import tempfile
from pathlib import Path
from statistics import fmean

import numpy as np

import leafindex
from benchmarks.common import stored_queries
from leafindex.blobs import open_blobs
from leafindex.coordinator.identify import identify
from leafindex.coordinator.snapshot import stored_profile
from leafindex.ingest.generation import new_generation
from leafindex.store.edits import WrittenSegment, add_images
from leafindex.store.log import Log
from leafindex.store.segments import DescribedImage, images_table, write_segment
from leafindex.store.state import Commit
from leafindex.store.store import Store

_SEGMENT = 500


def write_shuffled(index: leafindex.Index, folder: Path, wrong: float) -> None:
    random, labels = np.random.default_rng(0), sorted(index.labels())
    catalogue, blobs = index._snapshots.catalogue(), open_blobs(str(folder))
    profile, ordinals = stored_profile(catalogue), random.permutation(catalogue.live_ordinals())
    Log(blobs).start(Commit(generation=new_generation(blobs, profile)))
    store = Store(blobs)
    for part in np.array_split(ordinals, len(ordinals) // _SEGMENT + 1):
        images, described = [], index.cross_validation().descriptors(part)
        for record, (_, found) in zip(catalogue.records(part), described, strict=True):
            others = [label for label in labels if label != record.label]
            sent = (
                record.with_label(str(random.choice(others))) if random.random() < wrong else record
            )
            images.append(DescribedImage(sent, b"", {k: one.tobytes() for k, one in found.items()}))
        key = write_segment(blobs, images_table(images, [space.key for space in profile.spaces]))
        generation = store.catalogue.state.generation.name
        add_images(store, [WrittenSegment(key, [image.record for image in images], generation)])


def main(gallery: str, queries: str) -> None:
    asked = [one for one in stored_queries(leafindex.open(queries)) if one[0].label]

    def answers(index: leafindex.Index, name: str) -> list[leafindex.Identification]:
        snapshot = index._snapshots.snapshot()
        found = [identify(snapshot, [query], snapshot.voters(), top=5) for _, query in asked]
        pairs = zip(found, asked, strict=True)
        right = fmean(one.predictions[0].label == record.label for one, (record, _) in pairs)
        print(f"{name}: top-1 {right:.3f}, confident {fmean(one.confident for one in found):.3f}")
        return found

    with leafindex.open(gallery) as original:
        before = answers(original, "as it is")
        for name, wrong in (("in another order", 0), ("with 10% of labels wrong", 0.1)):
            with tempfile.TemporaryDirectory() as folder:
                write_shuffled(original, Path(folder), wrong)
                with leafindex.open(folder) as index:
                    index._writer.wrote(ingest=True)
                    same = sum(a == b for a, b in zip(before, answers(index, name), strict=True))
            print(f"  {same} of {len(asked)} answers are the same to the last digit", flush=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
