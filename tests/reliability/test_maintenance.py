"""Compaction, erasure, verification and reindexing."""

import os
import shutil
import time

import pyarrow.parquet as pq
import pytest

import leafindex
from leafindex.ingest import reindex
from leafindex.match.stored import stored_descriptors
from leafindex.store import compaction
from tests.helpers import leaf_bytes, run_cli


def holders(folder, secrets):
    """The files under a folder that hold any of the secrets, decompressed where need be."""
    found = set()
    for path in filter(lambda path: path.is_file(), folder.rglob("*")):
        data = path.read_bytes()
        if path.suffix == ".parquet":
            cells = (cell for row in pq.read_table(path).to_pylist() for cell in row.values())
            data = b"".join(
                cell if isinstance(cell, bytes) else str(cell).encode() for cell in cells
            )
        if any(secret in data for secret in secrets):
            found.add(path.relative_to(folder).parts[0])
    return found


def test_a_purge_erases_every_byte_and_reports_what_remains(light, light_folder, tmp_path):
    (photos := tmp_path / "photos" / "rare").mkdir(parents=True)
    for seed in range(100, 103):
        (photos / f"{seed}.jpg").write_bytes(leaf_bytes(seed=seed))
    record = light.add(
        photos / "100.jpg", label="rare", contributor="Contributor 9", locality="the third bend"
    )
    light.ingest(photos.parent)
    light.compact()
    light.relabel(record.id, "rarer")
    snapshot = light._snapshots.snapshot()
    codes = stored_descriptors(snapshot.catalogue, [30], snapshot.profile.spaces)[30]["local"][
        "code"
    ]
    secrets = [b"the third bend", leaf_bytes(), light.thumbnail(record.id), codes[0].tobytes()]
    assert holders(light_folder, secrets) == {"segments", "originals", "cache"}

    done = run_cli(
        "remove", "--where", "contributor=Contributor 9", "--purge", "--index", light_folder
    )
    assert holders(light_folder, secrets) == set()
    assert "Erased 1 images" in done.stderr
    assert str(photos / "100.jpg") in done.stdout
    assert (light.ingest(photos.parent).removed, len(light), light.verify()) == (1, 32, [])


def test_replaced_files_wait_out_their_grace_and_litter_waits_longer(
    light, light_folder, monkeypatch
):
    monkeypatch.setattr("leafindex.store.catalogue.RESTORABLE_SECONDS", 0)
    light.remove(next(light.records()).id)
    reader = light._snapshots.catalogue()
    names = "a" * 32, "b" * 32, "not ours"
    fresh, old, foreign = (light_folder / "segments" / f"{name}.parquet" for name in names)
    for path in (fresh, old, foreign):
        path.write_bytes(b"another writer's")
    for path in (old, foreign):
        os.utime(path, (time.time() - 86_400,) * 2)
    answer = light.search(leaf_bytes())
    assert (light.compact().files_waiting, fresh.exists(), old.exists()) == (2, True, False)
    assert reader.cells([5], ["thumbnail"])[0]["thumbnail"]
    assert light.search(leaf_bytes()) == answer
    assert (compaction.sweep(light._store, grace=0).files, fresh.exists()) == (2, True)
    assert foreign.exists()
    commit = light.info().commit
    assert (light.compact().files_waiting, light.info().commit) == (0, commit)


@pytest.mark.parametrize("how", ["compact", "reindex"])
def test_writes_made_during_a_rewrite_are_kept(light, light_folder, monkeypatch, how):
    monkeypatch.setattr("leafindex.store.catalogue.RESTORABLE_SECONDS", 0)
    first, second, third, *_ = light.records()
    light.remove(first.id)
    module, rival = compaction if how == "compact" else reindex, leafindex.open(light_folder)
    write = module.write_segment

    def write_then_race(*arguments):
        monkeypatch.setattr(module, "write_segment", write)
        rival.add(leaf_bytes(), label="late")
        rival.relabel(second.id, "relabelled")
        rival.remove(third.id)
        rival.restore(first.id)
        return write(*arguments)

    monkeypatch.setattr(module, "write_segment", write_then_race)
    getattr(light, how)()
    assert light._snapshots.catalogue().state.epoch > 0
    assert [record.id for record in light.records()][:2] == [first.id, second.id]
    assert (len(light), light.get(second.id).label, light.verify()) == (30, "relabelled", [])
    assert rival.search(leaf_bytes()).matches[0].label == "late"


def test_a_reindex_changes_the_profile_and_the_hash_model(light, light_folder, tmp_path):
    (profile := tmp_path / "fewer.toml").write_text('[[channels]]\nuse = "local"\npoints = 200')
    light.add(leaf_bytes("Drawn birch"), label="an upload")
    records, old = list(light.records()), light._snapshots.catalogue().state.generation
    done = run_cli("reindex", "--profile", profile, "--fit-hash", "--index", light_folder, "--json")
    assert done.lines[0].items() >= {"images": 31, "profile": "fewer"}.items()
    state = light._snapshots.catalogue().state
    assert (list(light.records()), bool(state.fit)) == (records, True)
    assert state.generation.hash_model != old.hash_model
    assert light.identify(leaf_bytes()).channels == ["local"]
    assert light.search(leaf_bytes("Drawn birch")).matches[0].label == "an upload"
    assert not any((light_folder / "staged").iterdir())


def test_a_reindex_names_missing_sources_and_finds_moved_ones(empty, leaves, tmp_path):
    photos = shutil.copytree(leaves / "Drawn oak", tmp_path / "photos")
    empty.ingest(photos)
    (photos / "1.jpg").rename(moved := tmp_path / "moved.jpg")
    (photos / "2.jpg").write_bytes(leaf_bytes())
    uri, commit = empty._store.blobs.uri, empty.info().commit
    done = run_cli("reindex", "--index", uri, status=1)
    missing = [line for line in done.stderr.splitlines() if line.startswith("missing")]
    assert [line.split(": ")[0][-5:] for line in missing] == ["1.jpg", "2.jpg"]
    assert empty.info().commit == commit
    empty.reindex(moved, leaves / "Drawn oak" / "2.jpg")
    assert (len(empty), empty.info().commit) == (5, commit + 1)


@pytest.mark.parametrize("folder", ["segments", "originals", "fits", "models"])
def test_verify_names_a_damaged_file(light, light_folder, folder):
    light.add(leaf_bytes())
    assert light.verify() == []
    victim = max((light_folder / folder).iterdir(), key=lambda path: path.stat().st_size)
    data = bytearray(victim.read_bytes())
    data[len(data) // 2] ^= 1
    victim.write_bytes(data)
    assert (
        f"{victim.name} fails its checksum"
        in run_cli("verify", "--index", light_folder, status=1).stderr
    )
