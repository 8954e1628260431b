"""The label and the split that an image's folders give it."""

import re
from collections.abc import Sequence

from leafindex.sources.tables.cells import simplified

_SPLITS = {  # Hugging Face's words
    word: words[0]
    for words in (
        ("train", "training"),
        ("val", "valid", "validation", "dev"),
        ("test", "testing", "eval", "evaluation"),
    )
    for word in words
}
_NOT_LABELS = frozenset(
    """image images img imgs photo photos pictures scans jpg jpeg png tif tiff data dataset
    shards dcim originals unlabelled unlabeled unknown unidentified unsorted""".split()  # noqa: SIM905
)
_FILLER = rf"(?:\d|set|split|{'|'.join(sorted(_NOT_LABELS - {'dataset'}))})*"
_SPLIT_FOLDER = re.compile(f"{_FILLER}({'|'.join(_SPLITS)}){_FILLER}")
"""Also `train2017` and `test_images`, once simplified."""


def folder_fields(folders: Sequence[str]) -> dict[str, str]:
    """The label is the nearest folder that is neither a split nor a mere container."""
    fields = {}
    for folder in folders:
        if split := _SPLIT_FOLDER.fullmatch(name := simplified(folder)):
            fields["split"] = _SPLITS[split[1]]
        elif name not in _NOT_LABELS:
            fields["label"] = folder
    return fields


def layout_fields(folders: Sequence[str], sidecars: dict[str, str]) -> dict[str, str]:
    """img2dataset numbers its folders, and starts each sample's key with that number."""
    if (
        folders
        and folders[-1].isdecimal()
        and "status" in sidecars
        and sidecars.get("key", "").startswith(folders[-1])
    ):
        folders = folders[:-1]
    return folder_fields(folders) | sidecars
