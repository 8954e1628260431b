"""Numbered commits, each created only if absent, with a checkpoint now and then."""

import json
import zlib
from contextlib import suppress

from leafindex.blobs.protocol import Blobs
from leafindex.errors import NotFoundError, ReplacedError, StoreError
from leafindex.store.sealed import damaged
from leafindex.store.state import FORMAT_VERSION, Commit, State

CHECKPOINT_EVERY = 1000


def commit_key(number: int) -> str:
    return f"commits/{number:012d}.json"


class Log:
    def __init__(self, blobs: Blobs) -> None:
        self._blobs = blobs

    def start(self, first: Commit) -> bool:
        """Create the index. False if it exists."""
        return self._blobs.create(commit_key(0), _encode(first))

    def origin(self) -> State:
        first = self._read(commit_key(0), Commit)
        if first is None or first.generation is None:
            raise NotFoundError(f"no index at {self._blobs.uri}: `leafindex ingest` creates one")
        return State(
            format_version=first.format_version,
            commit=0,
            token=first.token,
            generation=first.generation,
        )

    def latest(self) -> State:
        newest = max((blob.key for blob in self._blobs.list("checkpoints")), default=None)
        state = self.follow((newest and self._read(newest, State)) or self.origin())
        # Going on from a gap would hide what came after it, then write a second history over it.
        if self._read(commit_key(state.commit + 2), Commit):
            newer = self.follow(state)
            if newer is state:
                raise damaged(self._blobs, commit_key(state.commit + 1), "is missing")
            return newer
        return state

    def follow(self, state: State) -> State:
        """Apply every commit after `state`. Returns `state` itself when there is none."""
        first = state
        while commit := self._read(commit_key(state.commit + 1), Commit):
            if state.token and commit.parent not in (None, state.token):
                raise self._replaced()
            state = state.after(commit)
        return self._confirmed(state) if state is first else state

    def commit(self, number: int) -> Commit:
        if (commit := self._read(commit_key(number), Commit)) is None:
            raise damaged(self._blobs, commit_key(number), "is missing")
        return commit

    def replay(self, last: int) -> State:
        """The state at a commit, from the first one on, trusting no checkpoint."""
        state = self.origin()
        for number in range(1, last + 1):
            state = state.after(self.commit(number))
        return state

    def append(self, state: State, commit: Commit) -> State | None:
        """The state after `commit`, once it is durable; None if another writer came first."""
        commit = commit.model_copy(update={"parent": state.token})
        after = self._confirmed(state).after(commit)  # planning may have taken minutes
        if not self._blobs.create(commit_key(after.commit), _encode(commit)):
            return None
        if after.commit % CHECKPOINT_EVERY == 0:
            with suppress(OSError):  # the commit stands; a checkpoint only shortens opening
                self._blobs.create(f"checkpoints/{after.commit:012d}.json", _encode(after))
        return after

    def _confirmed(self, state: State) -> State:
        """Raises unless the log still holds the commit that led to `state`."""
        if (last := self._read(commit_key(state.commit), Commit)) is None:
            raise ReplacedError(
                f"{self._blobs.uri} no longer holds {commit_key(state.commit)}: the index was "
                "deleted or replaced, or its disk is not mounted. Put it back, or open it again"
            )
        if state.token is None:  # a checkpoint of format 1
            return state.model_copy(update={"token": last.token})
        if last.token != state.token:
            raise self._replaced()
        return state

    def _replaced(self) -> ReplacedError:
        return ReplacedError(
            f"{self._blobs.uri} now holds another index than the one that was opened: "
            "open it again, or restart the server"
        )

    def _read[Document: (Commit, State)](self, key: str, kind: type[Document]) -> Document | None:
        try:
            data = self._blobs.read(key)
        except FileNotFoundError, NotADirectoryError:
            return None
        body, _, checksum = data.rstrip(b"\n").rpartition(b"\n")
        if checksum != _checksum(body):
            raise damaged(self._blobs, key, "fails its checksum")
        document = json.loads(body)
        if document["format_version"] > FORMAT_VERSION:
            raise StoreError(
                f"{self._blobs.uri} has format version {document['format_version']}, and this "
                f"leafindex reads up to {FORMAT_VERSION}: upgrade leafindex"
            )
        return kind.model_validate(document)


def _encode(document: Commit | State) -> bytes:
    body = document.model_dump_json().encode()
    return body + b"\n" + _checksum(body) + b"\n"


def _checksum(body: bytes) -> bytes:
    return b'{"crc32":"%08x"}' % zlib.crc32(body)
