import numpy as np
import pytest

import leafindex
from leafindex.cli.drawn import draw_leaf
from leafindex.describe.profile import built_in_profiles, load_profile, parse_profile
from tests.helpers import leaf_bytes


class Colour(leafindex.Channel):
    name = "colour"
    gain: float = 1.0

    def spaces(self):
        return [leafindex.Space("colour", "l1", 3)]

    def describe(self, picture, tools):
        return {"colour": self.gain * np.percentile(picture.pixels, 3, axis=(0, 1))}


@pytest.mark.parametrize("name", built_in_profiles())
def test_a_profile_survives_being_stored(name):
    profile = load_profile(name)
    assert parse_profile(profile.model_dump(mode="json"), name).channels == profile.channels


def test_a_users_channel_works_from_a_profile_file(tmp_path, leaves):
    (tmp_path / "mine.toml").write_text(f'[[channels]]\nuse = "{__name__}:Colour"\ngain = 2\n')
    with leafindex.open(tmp_path / "index", create=True, profile=tmp_path / "mine.toml") as index:
        index.ingest(leaves)
    answer = leafindex.open(tmp_path / "index").identify(leaf_bytes("Drawn laurel"))
    assert (answer.predictions[0].label, answer.channels) == ("Drawn laurel", ["colour"])


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("[[channels]]\nuse = 'smell'", "not module:Class"),
        ("[[channels]]\nuse = 'os:getcwd'", "not a subclass"),
        ("[[channels]]\nuse = 'sdepr'\npionts = 3", "pionts"),
        ("[[channels]]\nuse = 'shape'\n[[channels]]\nuse = 'shape'", "same space"),
        ("channels = 3", "channels"),
        ("channels = [", "not valid TOML"),
    ],
)
def test_a_wrong_profile_is_named_with_its_cause(tmp_path, text, cause):
    (tmp_path / "mine.toml").write_text(text)
    with pytest.raises(leafindex.UsageError, match=rf"mine\.toml.*{cause}"):
        load_profile(tmp_path / "mine.toml")


def test_the_papers_second_run_describes_scans_and_photographs_apart(tmp_path, leaves):
    with leafindex.open(tmp_path / "index", create=True, profile="inria-run2") as index:
        index.ingest(leaves)
        photograph = index.add(draw_leaf("Drawn oak", 50), label="field", kind="photograph")
        assert index.identify(leaf_bytes()).channels == ["shape"]
        assert index.identify(leaf_bytes()).predictions[0].score == 0.5  # five of the top ten
        found = index.search(leaf_bytes(), kind="photograph")
    assert (found.channels, [match.id for match in found.matches]) == (
        ["histograms"],
        [photograph.id],
    )
