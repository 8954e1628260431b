"""Does `check` find wrong labels? Gives 5% of an index's images another label at random.

python -m benchmarks.swapped_labels INDEX
"""

import sys
from collections import Counter
from pathlib import Path

import numpy as np

from benchmarks.common import scratch_copy
from leafindex.store.claims import relabelled
from leafindex.store.edits import change_records


def main(folder: Path) -> None:
    random = np.random.default_rng(0)
    with scratch_copy(folder) as index:
        labels, ordinals = list(index.labels()), index._snapshots.catalogue().live_ordinals()
        chosen = random.choice(ordinals, len(ordinals) // 20, replace=False)
        records = change_records(
            index._store,
            lambda _: chosen,
            lambda one: relabelled(one, str(random.choice([x for x in labels if x != one.label]))),
        )
        index._writer.wrote(ingest=True)
        swapped, verdicts = {record.id for record in records}, {True: Counter(), False: Counter()}
        for result in index.check():
            verdicts[result.ids[0] in swapped][result.verdict] += 1
    for name, counts in zip(("swapped", "the rest"), verdicts.values(), strict=True):
        shares = ", ".join(
            f"{verdict} {count / counts.total():.1%}" for verdict, count in counts.most_common()
        )
        print(f"{name} ({counts.total()}): {shares}")


if __name__ == "__main__":
    main(Path(sys.argv[1]))
