"""A server that loses a race answers as it would have if the other request had come first."""

import pytest

import leafindex
from leafindex.ingest import contribution
from tests.helpers import leaf_bytes
from tests.server.serving import serving


@pytest.fixture
def overtaken(light_folder, tmp_path, monkeypatch):
    """Has ann add an image through another server, while this one is describing its next image."""
    describe = contribution.describe_image
    with leafindex.open(light_folder) as index, serving(index, keys=tmp_path / "other") as other:

        def arrange(image, **fields):
            def describe_late(*arguments):
                monkeypatch.setattr(contribution, "describe_image", describe)
                other.ann.add(image, **fields)
                return describe(*arguments)

            monkeypatch.setattr(contribution, "describe_image", describe_late)

        yield arrange


def test_a_strangers_copy_changes_nothing(keyed, overtaken):
    overtaken(leaf_bytes(), label="First")
    reply = keyed.bob.add(leaf_bytes(), 200, label="Second", license="CC0")
    record = keyed.service.index.get(reply["id"])
    assert (record.label, record.owner, record.license) == ("First", "ann", None)
    assert keyed.service.index.verify() == []


@pytest.mark.parametrize("sender", ["ann", "curator"])
def test_a_second_label_from_the_owner_or_a_curator_is_a_correction(keyed, overtaken, sender):
    overtaken(leaf_bytes(), label="First")
    reply = getattr(keyed, sender).add(leaf_bytes(), 200, label="Second")
    assert keyed.service.index.get(reply["id"]).label == "Second"


def test_an_external_id_goes_to_the_first_image(keyed, overtaken):
    overtaken(leaf_bytes(), external_id="obs/1")
    keyed.bob.add(leaf_bytes(seed=101), 409, external_id="obs/1")
    assert keyed.service.index.get("obs/1").owner == "ann"
