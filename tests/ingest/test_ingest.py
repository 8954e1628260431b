import shutil

import pytest

from leafindex.blobs.files import File
from leafindex.ingest import driver, extracting
from tests.helpers import leaf_bytes

SIDECAR = """<?xml version="1.0" encoding="UTF-8"?>
<Image><Date>{date}</Date><Type>pseudoscan</Type><Author>Contributor 1</Author>
<IndividualPlantId>12</IndividualPlantId><Locality>Hérault</Locality>
<Taxon><Family>Platanaceae</Family><Genus>Platanus</Genus><Species>{species}</Species></Taxon></Image>"""


@pytest.fixture
def photos(leaves, tmp_path):
    for label in ("Drawn oak", "Drawn alder"):
        shutil.copytree(leaves / label, tmp_path / "photos" / label)
    return tmp_path / "photos"


def test_a_bad_file_is_named_and_stops_nothing_else(empty, photos):
    (photos / "Drawn oak" / "cut.jpg").write_bytes(leaf_bytes()[:3000])
    (photos / "Drawn oak" / "empty.png").touch()
    report = empty.ingest(photos)
    reasons = {error.source.rpartition("/")[2]: error.reason for error in report.rejections}
    assert (report.added, reasons.keys()) == (10, {"cut.jpg", "empty.png"})
    assert "truncated" in reasons["cut.jpg"]
    assert empty.labels() == {"Drawn alder": 5, "Drawn oak": 5}


def test_known_images_are_not_read_again(empty, photos, monkeypatch):
    empty.ingest(photos)
    commit = empty.info().commit
    monkeypatch.setattr(File, "read", None)
    assert empty.ingest(photos).unchanged == 10
    assert empty.info().commit == commit


def test_a_copy_keeps_both_sources_and_is_not_described_again(empty, photos, monkeypatch):
    empty.ingest(photos)
    shutil.copy(photos / "Drawn oak" / "0.jpg", photos / "Drawn oak" / "copy.jpg")
    shutil.copy(photos / "Drawn oak" / "1.jpg", photos / "Drawn alder" / "stray.jpg")
    monkeypatch.setattr(extracting, "describe_image", None)
    report = empty.ingest(photos)
    assert (report.added, report.rejected, len(empty)) == (0, 0, 10)
    assert list(report.conflicts.values()) == [("Drawn alder", "Drawn oak")]
    assert sorted(len(record.origins) for record in empty.records())[-3:] == [1, 2, 2]


def test_an_ingest_undoes_no_removal_or_relabel_and_removes_nothing(empty, photos):
    empty.ingest(photos)
    first, second, *_ = empty.records()
    empty.remove(first.id)
    empty.relabel(second.id, "corrected")
    shutil.rmtree(photos / "Drawn oak")
    assert empty.ingest(photos, update=True).removed == 1
    assert empty.labels() == {"Drawn alder": 3, "Drawn oak": 5, "corrected": 1}


@pytest.fixture
def two_at_once(empty, monkeypatch):
    monkeypatch.setattr(driver, "ITEMS_PER_THREAD", 2)
    monkeypatch.setattr(empty._extractors.runtime, "threads", 1)


def test_an_interrupted_ingest_keeps_its_work_and_resumes(empty, photos, two_at_once):
    def interrupt(report):
        if report.seen == 4:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        empty.ingest(photos, progress=interrupt)
    assert len(empty) == 6  # with the two that were under way
    report = empty.ingest(photos)
    assert (report.added, report.unchanged, len(empty)) == (4, 6, 10)


def test_it_commits_as_it_goes(empty, photos, monkeypatch, two_at_once):
    monkeypatch.setattr(driver, "_SEGMENT_IMAGES", 3)
    sizes = []
    empty.ingest(photos, progress=lambda _: sizes.append(len(empty)))
    assert sizes == [0, 0, 4, 4, 8]


def test_a_reindex_leaves_no_copy_that_a_purge_would_miss(empty, photos, monkeypatch):
    shutil.copy(photos / "Drawn oak" / "0.jpg", photos / "Drawn oak" / "copy.jpg")
    empty.ingest(photos)
    monkeypatch.setattr(driver, "_SEGMENT_IMAGES", 1)  # so the copy has a file to itself
    empty.reindex(photos)
    assert list(empty._store.blobs.list("staged")) == []


def test_imageclef_sidecars_give_the_record(empty, tmp_path):
    (folder := tmp_path / "train").mkdir()
    for seed, date in enumerate(["04/03/11 14:01", "1989/05"]):
        (folder / f"{seed}.jpg").write_bytes(leaf_bytes(seed=seed))
        (folder / f"{seed}.xml").write_text(
            SIDECAR.format(date=date, species="x hispanica"), "utf-8"
        )
    empty.ingest(folder)
    first, second = empty.records()
    assert (first.label, first.family, first.kind, first.plant) == (
        "Platanus x hispanica",
        "Platanaceae",
        "scan-like",
        "12",
    )
    assert (str(first.date), first.extra["locality"]) == ("2011-03-04", "Hérault")
    assert (second.date, second.extra["verbatim_date"]) == (None, "1989/05")

    (folder / "0.xml").write_text(SIDECAR.format(date="04/03/11", species="orientalis"), "utf-8")
    assert (empty.ingest(folder).outdated, empty.get(first.id).label) == (1, first.label)
    assert (empty.ingest(folder, update=True).updated, empty.get(first.id).label) == (
        1,
        "Platanus orientalis",
    )
