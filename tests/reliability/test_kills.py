"""kill -9 under load. `LEAFINDEX_TEST_KILLS=200` runs the long version."""

import itertools
import os
import random
import subprocess
import sys
import time

import leafindex
from tests.helpers import ROOT
from tests.reliability.tiny import contents, create, image

WRITERS = 2


def write_for_ever(folder, first):
    """Prints what an image is about to become, and a full stop once that is acknowledged."""
    choose, mine = random.Random(first), []
    index = leafindex.open(folder)
    for number in itertools.count(first):
        action = (
            choose.choice(["add"] * 5 + ["relabel", "remove", "remove", "compact"])
            if mine
            else "add"
        )
        if action == "compact":
            index.compact()
            continue
        target = number if action == "add" else mine.pop(choose.randrange(len(mine)))
        label = None if action == "remove" else f"label{number}"
        print(target, label, flush=True)
        if action == "add":
            index.add(image(number), label=label, external_id=number)
        elif action == "relabel":
            index.relabel(str(target), label)
        else:
            index.remove(str(target))
        mine += [target] if label else []
        print(".", flush=True)


def test_acknowledged_writes_survive_kill_9(tmp_path):
    create(folder := tmp_path / "index")
    pause, expected, acknowledged = random.Random(0), {}, 0
    for kill in range(0, int(os.environ.get("LEAFINDEX_TEST_KILLS", "6")), WRITERS):
        commands = [
            [sys.executable, "-m", __name__, folder, str((kill + at) * 10_000)]
            for at in range(WRITERS)
        ]
        writers = [
            subprocess.Popen(one, stdout=subprocess.PIPE, text=True, cwd=ROOT) for one in commands
        ]
        # Each one's first write, which waits for its imports, is let through.
        firsts = [writer.stdout.readline() + writer.stdout.readline() for writer in writers]
        for writer in writers:
            time.sleep(pause.uniform(0.05, 0.3))
            assert writer.poll() is None
            writer.kill()
        outputs = [
            first + writer.stdout.read() for first, writer in zip(firsts, writers, strict=True)
        ]
        found = contents(leafindex.open(folder))
        for output in outputs:
            lines = output[: output.rfind("\n")].splitlines()
            for intent, done in itertools.zip_longest(lines[::2], lines[1::2]):
                number, label = intent.split()
                if done or str(found.get(int(number))) == label:
                    expected[int(number)] = label
                acknowledged += bool(done)
        assert found == {number: label for number, label in expected.items() if label != "None"}
    print(f"{acknowledged} acknowledged writes")
    assert acknowledged > 10


if __name__ == "__main__":
    write_for_ever(sys.argv[1], int(sys.argv[2]))
