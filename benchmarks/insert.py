"""From one described image to durable and searchable, beside LanceDB adding one row.

    python -m benchmarks.insert INDEX GROWN_INDEX...

GROWN_INDEX comes from `benchmarks.scale` under the standard profile, and gains a hundred images.
LanceDB holds as many rows. It is timed as it comes, adding a 384-number vector and syncing nothing;
and on the same work, adding our whole row and syncing the files and folders that this wrote.
"""

import sys
import tempfile
import time
from pathlib import Path
from statistics import median

import lancedb
import numpy as np
import pyarrow as pa

import leafindex
from benchmarks.common import interleaved, report
from benchmarks.synthetic import Breeder, add_segment
from leafindex.blobs.folder import sync_folder
from leafindex.store.segments import RECORD_SCHEMA, images_table

_INSERTS = 100
_MAPS = [column.name for column in RECORD_SCHEMA if pa.types.is_map(column.type)]


def vectors(count: int) -> pa.Array:
    numbers = np.random.default_rng(0).random(count * 384, np.float32)
    return pa.FixedSizeListArray.from_arrays(numbers, 384)


def measure(real: Path, grown: Path) -> None:
    index = leafindex.open(grown)
    snapshot, store = index._snapshots.snapshot(), index._store
    breeder, size = Breeder(real, snapshot.profile), snapshot.catalogue.count
    images = [breeder.image(size + number) for number in range(_INSERTS + 1)]
    waiting, keys = iter(images), [space.key for space in snapshot.profile.spaces]

    def ours(_: object) -> None:
        add_segment(store, breeder.write(store, [next(waiting)]))
        index._writer.wrote()

    with tempfile.TemporaryDirectory(dir=grown.parent) as scratch:
        database, row = lancedb.connect(scratch), pa.table({"vector": vectors(1)})
        plain, whole = (
            database.create_table(name, pa.table({"vector": vectors(size)})) for name in "ab"
        )
        whole.add_columns(images_table(images[:1], keys).drop_columns(_MAPS).schema)
        folder, synced, listing = Path(scratch, "b.lance"), set(), []

        def same_work(at: int) -> None:
            table = images_table(images[at : at + 1], keys).drop_columns(_MAPS)
            whole.add(table.append_column("vector", row["vector"]))
            start = time.perf_counter()
            new = set(folder.glob("*/*")) - synced
            synced.update(new)
            listing.append(1000 * (time.perf_counter() - start))  # not LanceDB's doing
            for path in (*new, *{path.parent for path in new}):
                sync_folder(path)

        contestants = {"ours": ours, "LanceDB": lambda _: plain.add(row), "synced": same_work}
        times = interleaved(contestants, range(_INSERTS))
    assert index._snapshots.snapshot().catalogue.count == size + _INSERTS + 1
    peers = {
        "LanceDB, a vector, unsynced": median(times["LanceDB"]),
        "LanceDB, the same row, synced": median(np.subtract(times["synced"], listing[1:])),
    }
    report(f"insert at {size} images", median(times["ours"]), peers)


if __name__ == "__main__":
    for folder in sys.argv[2:]:
        measure(Path(sys.argv[1]), Path(folder))
