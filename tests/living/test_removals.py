"""What a removal takes, and how long it can be taken back."""

import shutil

import pytest

import leafindex
from tests.living.test_corrections import ANN
from tests.living.test_files import nightly
from tests.reliability.test_maintenance import holders
from tests.reliability.tiny import create, image
from tests.sources.helpers import write


def test_a_removed_upload_can_be_restored_for_thirty_days(index, tmp_path, wait_days, command):
    kept, lost = (index.add(image(n), label="elm", external_id=f"u{n}") for n in (5, 6))
    index.remove("u5", "u6")
    wait_days(29)
    index.compact()
    index.reindex()
    assert {line["external_id"] for line in command("removed")[1]} == {"u5", "u6"}
    assert command("restore", "u5")[1][0]["id"] == kept.id
    wait_days(2)
    assert (index.removed(), index.compact().images_dropped) == ([], 1)
    assert [path.name for path in (tmp_path / "index/originals").iterdir()] == [kept.id]
    assert (index.restore(lost.id), index.verify()) == ([], [])
    assert index.search(image(5), top=1).matches[0].id == kept.id


def test_a_purge_takes_history_and_earlier_removals_but_nobody_elses(index, tmp_path):
    theirs = [index.add(image(n), label="a secret", contributor="bo").id for n in (5, 6)]
    index.relabel(theirs[0], "elm")
    index.remove(theirs[1], "1")
    assert len(index.remove(where={"contributor": "bo"}, purge=True)) == 2
    assert holders(tmp_path / "index", [b"a secret", image(5), image(6)]) == set()
    assert "a secret" not in str(list(index.history()))
    assert [one.record.external_id for one in index.removed()] == ["1"]
    with pytest.raises(leafindex.NotFoundError):
        index.undo()
    index.compact(purge=True)
    assert index.removed() == []


@pytest.mark.parametrize("value", ["", " ", ["bo", ""]])
def test_a_purge_by_an_empty_value_must_be_confirmed(index, value):
    with pytest.raises(leafindex.UsageError, match="--yes"):
        index.remove(where={"contributor": value}, purge=True)
    assert len(index) == 4


def test_a_confirmed_purge_goes_ahead(index, command):
    assert len(command("remove", "--where", "contributor=", "--purge", "--yes")[1]) == 4


def test_sending_an_image_again_is_the_senders_correction(index):
    index.contribute(image(5), {"label": "elm", "license": "CC0", "date": "2027-01-01"}, by=ANN)
    again = index.contribute(image(5, "tag"), {"label": "ash", "license": "CC-BY"}, by=ANN).record
    assert (again.label, again.license, str(again.date), len(again.origins)) == (
        "ash",
        "CC-BY",
        "2027-01-01",
        1,
    )
    stranger = leafindex.Contributor("bo", curates=False)
    assert index.contribute(image(5), {"label": "yew"}, by=stranger).record == again


def test_a_contributor_withdraws_only_their_upload(index, photos, tmp_path, wait_days):
    id = index.contribute(image(5), {"label": "elm", "contributor": "Ann"}, by=ANN).record.id
    nightly(index, write(photos, {"oak/5.png": image(5)}))
    index.remove(id, by=ANN)
    left = index.get("5")
    assert (left.label, left.owner, left.contributor) == ("oak", None, None)
    assert [one.source for one in left.origins] == [left.source] == [f"{photos}/oak/5.png"]
    with pytest.raises(leafindex.ForbiddenError):
        index.remove(id, by=ANN)
    wait_days(31)
    index.compact()
    assert (list((tmp_path / "index/originals").iterdir()), index.verify()) == ([], [])


def test_a_contributor_cannot_restore_what_a_curator_removed(index):
    id = index.contribute(image(5), {}, by=ANN).record.id
    index.remove(id, by=ANN)
    assert index.restore(id, by=ANN)[0].id == id
    index.remove(id)
    with pytest.raises(leafindex.ForbiddenError):
        index.restore(id, by=ANN)


@pytest.mark.parametrize("commits", [0, 1, 5])
def test_an_index_that_was_built_again_is_never_written_with_the_old_state(
    index, tmp_path, commits
):
    shutil.rmtree(tmp_path / "index")
    with pytest.raises(leafindex.StoreError, match="deleted or replaced"):
        index.add(image(5))
    with create(tmp_path / "index") as new:
        for number in range(commits):
            new.add(image(20 + number))
        for write_to in (
            lambda: index.add(image(5)),
            lambda: index.relabel("1", "x"),
            index.compact,
        ):
            with pytest.raises(leafindex.StoreError, match="open it again"):
                write_to()
        assert (len(new), new.verify()) == (commits, [])
