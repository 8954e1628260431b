"""Find an indexed image's bytes again, from what its record says of where it came from."""

from collections.abc import Iterable, Iterator
from contextlib import suppress
from functools import partial
from itertools import islice

import numpy as np

from leafindex.blobs import open_blobs
from leafindex.describe.local.rmmh import HashModel
from leafindex.describe.profile import Profile
from leafindex.errors import BadInputError, UsageError
from leafindex.images.decode import decode
from leafindex.images.picture import Picture
from leafindex.records import Origin
from leafindex.sources.download import Downloader
from leafindex.sources.formats.packed import PackedFile
from leafindex.sources.part import PART_ITEMS, Item, ItemList, Part
from leafindex.sources.paths import INSIDE, is_web
from leafindex.sources.streams import find_source, read_file
from leafindex.store.catalogue import Catalogue
from leafindex.store.edits import original_key

_HASH_PICTURES, _LEAST_HASH_FEATURES = 200, 2000


def parts_holding(
    uri: str, wanted: Iterable[tuple[str, Origin]], downloader: Downloader
) -> Iterator[Part]:
    """Parts that should hold these images, given by id. Archives bring their other members along."""
    archives: dict[str, None] = {}

    def loose() -> Iterator[Item]:
        for id, origin in wanted:
            source = origin.source
            if not origin.stamp:
                yield Item(source, "", {}, partial(_read_original, uri, id, source))
            elif is_web(source):
                yield Item(source, "", {}, partial(downloader.fetch, source))
            elif INSIDE in source and not find_source(source):
                archives[source.partition(INSIDE)[0]] = None
            else:
                yield Item(source, "", {}, partial(_read_file, source))

    items = loose()
    while batch := tuple(islice(items, PART_ITEMS)):
        yield ItemList(batch)
    for archive in archives:
        if file := find_source(archive):
            yield PackedFile.images_of(file)
        else:
            yield ItemList((BadInputError(archive, "the archive is gone"),))


def _read_original(uri: str, id: str, source: str) -> bytes:
    try:
        return open_blobs(uri).read(original_key(id))
    except FileNotFoundError:
        raise BadInputError(source, "its kept original is gone") from None


def _read_file(source: str) -> bytes:
    if file := find_source(source):
        return read_file(file)
    raise BadInputError(source, "the file is gone")


def fitted_hash_model(catalogue: Catalogue, profile: Profile, downloader: Downloader) -> HashModel:
    if profile.local is None:
        raise UsageError(f"the {profile.name} profile has no local channel to fit a hash model for")
    descriptors = []
    chosen = np.random.default_rng(0).permutation(catalogue.live_ordinals())[:_HASH_PICTURES]
    origins = [(record.id, record.origins[0]) for record in catalogue.records(chosen)]
    items = (
        item
        for part in parts_holding(catalogue.blobs.uri, origins, downloader)
        for item in part.items()
    )
    for item in islice((item for item in items if isinstance(item, Item)), _HASH_PICTURES):
        with suppress(BadInputError):  # the reindex itself names it
            descriptors.append(profile.local.features(Picture(decode(item.read(), item.source)))[1])
    if sum(map(len, descriptors)) < _LEAST_HASH_FEATURES:
        raise UsageError("too few of the collection's images can be read to fit a hash model")
    return HashModel.train(np.concatenate(descriptors))
