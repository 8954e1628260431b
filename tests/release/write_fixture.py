"""Write the indexes that every later release must open. Run it once for each new format version.

python -m tests.release.write_fixture
"""

import shutil
from functools import partial
from pathlib import Path

import leafindex
from leafindex.sources.part import Item, ItemList
from leafindex.store import log
from leafindex.store.state import FORMAT_VERSION
from tests.helpers import LABELS, leaf_bytes


def write(folder, profile, labels, each):
    items = [
        Item(
            f"drawn/{label}/{seed}.jpg",
            "1",
            {"label": label, "external_id": f"{label} {seed}", "date": "2027-01-02"},
            partial(leaf_bytes, label, seed),
        )
        for label in labels
        for seed in range(each)
    ]
    with leafindex.open(folder, create=True, profile=profile, device="cpu") as index:
        index._writer.ingest([ItemList(tuple(items))], update=False, progress=None)
        index.remove(f"{labels[0]} 0")
        index.compact(purge=True)
        index.add(
            leaf_bytes("Drawn alder", 0), label="Drawn alder", external_id="upload", site="north"
        )
        index.relabel(f"{labels[0]} 1", "relabelled")
        index.rename({labels[1]: "renamed"})
        index.remove(f"{labels[1]} 0")
    shutil.rmtree(folder / "cache", ignore_errors=True)


if __name__ == "__main__":
    log.CHECKPOINT_EVERY = 4
    version = Path(__file__).parent / f"format-{FORMAT_VERSION}"
    write(version / "standard", "standard", LABELS[:2], 2)
    write(version / "fast", "fast", LABELS[:4], 6)
