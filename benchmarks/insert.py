"""From one described image to durable and searchable, beside LanceDB adding one row.

    python -m benchmarks.insert INDEX GROWN_INDEX...

GROWN_INDEX comes from `benchmarks.scale` under the standard profile, and gains a few hundred images.
LanceDB holds as many rows with just a 384-number vector, and does not sync its files.
"""

import sys
import tempfile
from pathlib import Path
from statistics import median

import lancedb
import numpy as np
import pyarrow as pa

import leafindex
from benchmarks.common import interleaved, report
from benchmarks.synthetic import Breeder
from leafindex.store.edits import add_images

_INSERTS = 100


def measure(real: Path, grown: Path) -> None:
    engine = leafindex.open(grown).engine
    snapshot, store = engine.snapshot(), engine.store
    breeder, size = Breeder(real, snapshot.profile), snapshot.catalogue.count
    images = iter([breeder.image(size + number) for number in range(_INSERTS + 1)])

    def ours(_: object) -> None:
        add_images(store, [breeder.write(store, [next(images)])])
        engine.wrote()

    def rows(count: int) -> pa.Table:
        vectors = pa.FixedSizeListArray.from_arrays(
            np.random.default_rng(0).random(count * 384, np.float32), 384
        )
        return pa.table({"id": [f"{at:032x}" for at in range(count)], "vector": vectors})

    with tempfile.TemporaryDirectory(dir=grown.parent) as scratch:
        table, row = lancedb.connect(scratch).create_table("leaves", rows(size)), rows(1)
        times = interleaved({"ours": ours, "LanceDB": lambda _: table.add(row)}, range(_INSERTS))
    assert engine.snapshot().catalogue.count == size + _INSERTS + 1
    report(f"insert at {size} images", median(times["ours"]), {"LanceDB": median(times["LanceDB"])})


if __name__ == "__main__":
    for folder in sys.argv[2:]:
        measure(Path(sys.argv[1]), Path(folder))
