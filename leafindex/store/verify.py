"""Read everything that the log names, and say what is wrong."""

from collections import Counter
from collections.abc import Iterator, Mapping

import numpy as np
import pyarrow.compute as pc

from leafindex.errors import BadInputError, StoreError
from leafindex.images.decode import decode, pixel_digest
from leafindex.records import image_id
from leafindex.store.catalogue import Catalogue
from leafindex.store.edits import original_key
from leafindex.store.log import Log
from leafindex.store.sealed import read_sealed
from leafindex.store.segments import read_columns
from leafindex.store.state import Segment


def problems(catalogue: Catalogue, sizes: Mapping[str, int]) -> Iterator[str]:
    """`sizes` are the bytes that a vector must have, by column."""
    blobs, state = catalogue.blobs, catalogue.state
    try:
        if Log(blobs).replay(state.commit) != state:
            yield f"{blobs.uri}: the newest checkpoint disagrees with the commits: delete checkpoints/"
    except StoreError as error:
        yield str(error)
    rejections = (mark.rejections for mark in state.finished.values() if not isinstance(mark, int))
    for key in filter(None, (state.generation.hash_model, state.fit, state.aliases, *rejections)):
        try:
            read_sealed(blobs, key)
        except StoreError as error:
            yield str(error)
    for segment in state.segments:
        try:
            yield from _segment_problems(catalogue, segment, sizes)
        except StoreError as error:
            yield str(error)
    described = [segment.ordinals() for segment in state.segments if segment.described]
    ordinals = np.concatenate([np.empty(0, np.int64), *described])
    if (np.diff(ordinals[ordinals >= 0]) <= 0).any():
        yield "two images share an ordinal, or are out of order"
    live = catalogue.table(catalogue.live_ordinals())
    for id, copies in Counter(live["id"].to_pylist()).items():
        if copies > 1:
            yield f"image {id} is in the index {copies} times"
        if id in state.removed:
            yield f"image {id} was removed, yet is live"
    unstamped = pc.equal(pc.struct_field(pc.list_flatten(live["origins"]), "stamp"), "")
    for id in pc.unique(
        live["id"].take(pc.list_parent_indices(live["origins"]).filter(unstamped))
    ).to_pylist():
        yield from _original_problems(catalogue, id)


def _segment_problems(
    catalogue: Catalogue, segment: Segment, sizes: Mapping[str, int]
) -> Iterator[str]:
    table = read_columns(catalogue.blobs, segment.key, ["id", *sizes])
    ids = table["id"].to_pylist()
    for name, size in sizes.items() if segment.described else ():
        found = set(pc.unique(pc.binary_length(table[name])).to_pylist()) - {None, size}
        if found:
            yield f"{segment.key} has {found.pop() // 2} numbers in {name}, not {size // 2}: run `leafindex reindex`"
    if len(ids) != segment.rows:
        yield f"{segment.key} has {len(ids)} rows, and the log says {segment.rows}"
        return
    ordinals = segment.ordinals()
    rows = np.flatnonzero(ordinals >= 0)
    if (catalogue.described[ordinals[rows]] < 0).any():
        yield f"{segment.key} holds a record of an image that has no descriptors"
    elif [ids[row] for row in rows] != catalogue.table(ordinals[rows])["id"].to_pylist():
        yield f"{segment.key} and a later segment give one ordinal to two images"


def _original_problems(catalogue: Catalogue, id: str) -> Iterator[str]:
    name = f"{catalogue.blobs.uri}/{original_key(id)}"
    try:
        data = catalogue.blobs.read(original_key(id))
        # It may be the image as it was uploaded with other tags.
        if image_id(data) != id and catalogue.recognise("", pixel_digest(decode(data, name))) != id:
            raise BadInputError(name, "it is another image")
    except BadInputError:
        yield f"{name} fails its checksum: restore it from a backup"
    except FileNotFoundError:
        yield f"{name} is missing: restore it from a backup"
