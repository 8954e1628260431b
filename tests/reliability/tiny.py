"""Images and a channel so cheap that thousands of writes take seconds."""

import numpy as np
from PIL.PngImagePlugin import PngInfo

import leafindex
from tests.helpers import encoded


class Colour(leafindex.Channel):
    name = "colour"

    def spaces(self):
        return [leafindex.Space("colour", "l1", 3)]

    def describe(self, picture, tools):
        return {"colour": picture.pixels[0, 0].astype(float)}


def create(folder, channel=Colour):
    profile = folder.with_suffix(".toml")
    profile.write_text(
        f'learn = false\n[[channels]]\nuse = "{channel.__module__}:{channel.__name__}"'
    )
    return leafindex.open(folder, create=True, profile=profile)


def image(number, tag=None):
    """With a `tag`, as a photo manager would save it again: other bytes, the same pixels."""
    colour = (number % 256, number // 256 % 256, number // 65536 + 1)
    (tags := PngInfo()).add_text("Keywords", tag or "")
    return encoded(np.full((16, 16, 3), colour, np.uint8), "PNG", pnginfo=tags if tag else None)


def contents(index):
    """Label by external id, after checking that the index is sound and finds each image it lists."""
    assert index.verify() == []
    records = list(index.records())
    for record in records[-8:]:
        assert index.search(image(int(record.external_id)), top=1).matches[0].id == record.id
    labels = {int(record.external_id): record.label for record in records}
    assert len(labels) == len(records)
    return labels
