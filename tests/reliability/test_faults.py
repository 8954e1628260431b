"""Fail the Nth storage operation, for every N, and cut the power after each."""

import errno
import itertools
import os
import shutil
from pathlib import Path

import pytest

import leafindex
from leafindex.blobs.folder import FolderBlobs
from leafindex.ingest import driver
from tests.helpers import ROOT
from tests.reliability.tiny import contents, create, image

FORMAT_1 = ROOT / "tests/release/format-1/tiny"
"""What `fresh` makes, as format 1 wrote it."""
BEFORE = {1: "one", 2: "relabelled", 4: "four"}


def ingest(index):
    index.ingest(
        Path(index._store.blobs.uri).parent / "photos", name_pattern="{label}-{external_id}"
    )


def undo_removal(index):
    if index.removed():
        index.undo()


def rescan(index):
    """One file holds one image, and then another."""
    file = Path(f"{index.uri}.png")
    if not file.exists():
        file.write_bytes(image(20))
        index.ingest(file, label="bulk", metadata=numbered(file, 20))
    file.write_bytes(image(21, tag="longer"))
    index.ingest(file, label="bulk", metadata=numbered(file, 21))


def numbered(file, number):
    (table := file.with_suffix(f".{number}.csv")).write_text(
        f"file,external_id\n{file.name},{number}"
    )
    return table


OPERATIONS = {
    "add": (lambda index: index.add(image(5), label="five", external_id=5), BEFORE | {5: "five"}),
    "relabel": (lambda index: index.relabel("1", "new"), BEFORE | {1: "new"}),
    "remove": (lambda index: index.remove(where={"label": "four"}), {1: "one", 2: "relabelled"}),
    "ingest": (ingest, BEFORE | dict.fromkeys(range(10, 15), "bulk")),
    "compact": (lambda index: index.compact(purge=True), BEFORE),
    "reindex": (lambda index: index.reindex(), BEFORE),
    "rename": (lambda index: index.rename({"one": "uno"}), BEFORE | {1: "uno"}),
    "undo": (undo_removal, BEFORE | {3: "three"}),
    "replace": (rescan, BEFORE | {21: "bulk"}),
    "migrate": (lambda index: index.relabel("1", "new"), BEFORE | {1: "new"}),
}


@pytest.fixture
def fresh(tmp_path, monkeypatch, name):
    """Makes copies of one small index."""
    monkeypatch.setattr(driver, "_SEGMENT_IMAGES", 2)
    monkeypatch.setattr(driver, "ITEMS_PER_THREAD", 1)
    monkeypatch.setattr("leafindex.index.writer._FOLLOWERS_SECONDS", 0)
    if name == "replace":  # "ingest" sweeps the search for copies, which is most of the reads
        monkeypatch.setattr("leafindex.index.writer.find_sightings", lambda *_: None)
    (tmp_path / "photos").mkdir()
    for number in range(10, 15):
        (tmp_path / "photos" / f"bulk-{number}.png").write_bytes(image(number))
    with create(tmp_path / "original") as index:
        for number, label in enumerate(["one", "two", "three", "four"], 1):
            index.add(image(number), label=label, external_id=number)
        index.relabel("2", "relabelled")
        index.remove("3")
    numbers = itertools.count()
    original = FORMAT_1 if name == "migrate" else tmp_path / "original"
    return lambda: shutil.copytree(original, tmp_path / f"copy-{next(numbers)}")


def assert_between(found, after):
    """Nothing lost or invented: each image is as it was, or as it was to become."""
    for number in (found.keys() | BEFORE.keys()) - {20}:  # 20 comes and goes within `rescan`
        assert found.get(number) in (BEFORE.get(number), after.get(number))


class Fault:
    """Breaks the Nth blob operation: before it, after it (a lost reply), or from then on (an outage)."""

    def __init__(self, patch, number, mode):
        self.calls, self.number, self.mode = 0, number, mode
        for name in ("read", "open", "create", "delete", "list"):
            patch.setattr(FolderBlobs, name, self._wrap(getattr(FolderBlobs, name)))

    def _wrap(self, method):
        def wrapped(*arguments):
            self.calls += 1
            broken = (
                self.calls >= self.number if self.mode == "outage" else self.calls == self.number
            )
            if broken and self.mode != "lost reply":
                raise OSError(errno.EIO, "injected")
            result = method(*arguments)
            if broken:
                raise ConnectionError("injected")
            return result

        return wrapped


@pytest.mark.parametrize("mode", ["error", "lost reply", "outage"])
@pytest.mark.parametrize("name", OPERATIONS)
def test_every_storage_operation_may_fail(fresh, monkeypatch, record_property, name, mode):
    operate, after = OPERATIONS[name]
    for number in itertools.count(1):
        index = leafindex.open(folder := fresh())
        with monkeypatch.context() as patch:
            fault = Fault(patch, number, mode)
            try:
                operate(index)
                acknowledged = True
            except OSError:
                acknowledged = False
        found = contents(leafindex.open(folder))
        assert found == after if acknowledged else assert_between(found, after) is None
        operate(index)  # the same handle recovers, and doing it twice does no harm
        assert contents(index) == contents(leafindex.open(folder)) == after
        if fault.calls < number:
            break
    assert number > 2
    record_property("faults", number - 1)


class Disk:
    """Follows fsync, to know what a power cut would leave: only synced bytes, under synced names."""

    def __init__(self, patch, folder, fail_at=None):
        self.folder, self.fail_at, self.cuts = folder, fail_at, []
        self.names = {
            path: self._listing(path) for path in [folder, *filter(Path.is_dir, folder.rglob("*"))]
        }
        self.data = {
            path.stat().st_ino: path.read_bytes() for path in folder.rglob("*") if path.is_file()
        }
        patch.setattr(os, "fsync", self._fsync)

    def _listing(self, folder):
        return {path: None if path.is_dir() else path.stat().st_ino for path in folder.iterdir()}

    def _fsync(self, descriptor):
        path = Path(f"/proc/self/fd/{descriptor}").readlink()
        if self.fail_at == len(self.cuts):
            self.fail_at = None
            if path.is_file():
                os.truncate(path, path.stat().st_size // 2)
            raise OSError(errno.ENOSPC, "No space left on device")
        if path.is_dir():
            self.names[path] = self._listing(path)
        else:
            self.data[path.stat().st_ino] = path.read_bytes()
        self.cuts.append(dict(self._survivors(self.folder)))

    def _survivors(self, folder):
        for path, inode in self.names.get(folder, {}).items():
            if inode is None:
                yield from self._survivors(path)
            elif path.exists() or path.parent.name in (
                "commits",
                "drafts",
            ):  # deletions may land early
                yield path.relative_to(self.folder), self.data.get(inode, b"")


@pytest.mark.skipif(
    not Path("/proc/self/fd").exists(), reason="tells descriptors apart through /proc"
)
@pytest.mark.parametrize("name", OPERATIONS)
def test_a_power_cut_or_a_full_disk_at_any_sync_loses_nothing(
    fresh, monkeypatch, record_property, name
):
    operate, after = OPERATIONS[name]
    folder = fresh()
    with monkeypatch.context() as patch:
        disk = Disk(patch, folder)
        operate(leafindex.open(folder))
    for number, cut in enumerate(disk.cuts):
        for path, data in cut.items():
            (target := folder.with_name(f"cut-{number}") / path).parent.mkdir(
                parents=True, exist_ok=True
            )
            target.write_bytes(data)
        assert_between(found := contents(leafindex.open(folder.with_name(f"cut-{number}"))), after)
    assert found == after  # what was acknowledged had been synced

    for number in range(len(disk.cuts)):
        index = leafindex.open(folder := fresh())
        with monkeypatch.context() as patch, pytest.raises(OSError, match="No space"):
            Disk(patch, folder, fail_at=number)
            operate(index)
        assert_between(contents(leafindex.open(folder)), after)
        operate(index)
        assert contents(index) == after
    record_property("faults", 2 * len(disk.cuts))
