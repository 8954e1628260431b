"""A commit, and the state that all commits up to it add up to."""

import time
import uuid
from collections.abc import Sequence
from typing import Any, Literal, Self

import numpy as np
from numpy.typing import NDArray
from pydantic import BaseModel, ConfigDict, Field

FORMAT_VERSION = 2
RESTORABLE_SECONDS = 30 * 86_400
EVERY_ARCHIVE = "*"
_UNDO_DEPTH = 100

Action = Literal[
    "ingest",
    "add",
    "edit",
    "relabel",
    "rename",
    "remove",
    "replace",
    "restore",
    "purge",
    "undo",
    "configure",
]
Reason = Literal["removed", "replaced", "placeholder", "purged"]


class _Frozen(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid")


class Generation(_Frozen):
    """How images are described. Descriptors of two generations cannot be compared."""

    name: str = Field(default_factory=lambda: uuid.uuid4().hex)
    profile: dict[str, Any]
    fingerprints: dict[str, str]
    hash_model: str
    """Key of the RMMH model."""


class Segment(_Frozen):
    """A Parquet file, and which image each of its rows is."""

    key: str
    rows: int
    runs: tuple[tuple[int, int, int], ...]
    """(first row, first ordinal, count). A row in no run lost a race and is ignored."""
    described: bool
    """False when the file holds only newer versions of records."""

    @classmethod
    def of(cls, key: str, ordinals: Sequence[int], *, described: bool) -> Self:
        """`ordinals` has one entry a row; -1 for a row to ignore."""
        runs: list[tuple[int, int, int]] = []
        for row, ordinal in enumerate(ordinals):
            first_row, first, count = runs[-1] if runs else (-1, -1, 0)
            if (row, ordinal) == (first_row + count, first + count):
                runs[-1] = (first_row, first, count + 1)
            elif ordinal >= 0:
                runs.append((row, ordinal, 1))
        return cls(key=key, rows=len(ordinals), runs=tuple(runs), described=described)

    def ordinals(self) -> NDArray[np.int64]:
        """(rows,) with -1 for an ignored row."""
        ordinals = np.full(self.rows, -1)
        for row, first, count in self.runs:
            ordinals[row : row + count] = np.arange(first, first + count)
        return ordinals

    @property
    def end(self) -> int:
        """One past its highest ordinal."""
        return max((first + count for _, first, count in self.runs), default=0)


class Tombstone(_Frozen):
    reason: Reason
    time: float
    pixels: str | None = None
    thumbnail: str | None = None
    """A digest of it, for want of `pixels`: format 1 kept none, and it is made from them alone."""


class FinishedArchive(_Frozen):
    """What reading an archive again would report."""

    name: str
    """A digest of where it lies."""
    unchanged: int
    removed: int
    rejections: str | None = None
    """Key of their sources and reasons."""


class Commit(_Frozen):
    format_version: int = FORMAT_VERSION
    token: str = Field(default_factory=lambda: uuid.uuid4().hex)
    """Tells a writer's own commit from a rival's equal one."""
    parent: str | None = None
    """The token of the commit before, so that another index at this address is noticed."""
    time: float = Field(default_factory=lambda: time.time())
    action: Action | None = None
    """None for upkeep, which changes no record."""
    changed: int = 0
    """How many records have it in their history."""
    undoable: bool = False
    """A curator's own change, which `undo` takes by default."""
    undoes: int | None = None
    settings_before: dict[str, Any] = {}
    generation: Generation | None = None
    segments: tuple[Segment, ...] = ()
    replaces: int = 0
    """How many leading segments `segments` take the place of. With 0 they are appended."""
    removed: dict[str, int] = {}
    """Tombstones: id to ordinal."""
    tombstones: dict[str, Tombstone] = {}
    restored: tuple[str, ...] = ()
    withdrawn: tuple[str, ...] = ()
    """Ids of images whose kept original is no longer needed, unless this is undone."""
    swept: tuple[str, ...] = ()
    """Retired keys, and ids of withdrawn originals, that have been deleted."""
    aliases: str | None = None
    """Key of the whole table from old label names to new."""
    aliases_before: str | None = None
    finished: dict[str, FinishedArchive | int] = {}
    """Archives that need not be opened again, by digest. Format 1 kept only their number of images."""
    reopened: tuple[str, ...] = ()
    """Names of finished archives that must be read again, or `EVERY_ARCHIVE`."""
    sighted: int = 0
    fit: str | None = None


class State(_Frozen):
    format_version: int = FORMAT_VERSION
    upgraded: float | None = None
    """When it left format 1, whose tombstones have no time of their own."""
    commit: int
    token: str | None = None
    generation: Generation
    epoch: int = 0
    """The last commit that rewrote `segments`. Within an epoch they only grow at the end."""
    segments: tuple[Segment, ...] = ()
    next_ordinal: int = 0
    removed: dict[str, int] = {}
    tombstones: dict[str, Tombstone] = {}
    withdrawn: dict[str, float] = {}
    undoable: tuple[int, ...] = ()
    fit: str | None = None
    aliases: str | None = None
    finished: dict[str, FinishedArchive | int] = {}
    retired: dict[str, float] = {}
    """Replaced segments and fits that still await deletion, and when each was replaced."""
    sighted: int = 0
    """Copies have been looked for of all images with a lower ordinal."""
    changes_since_fit: int = 0
    """Records added, changed, removed or restored."""

    def tombstone(self, id: str) -> Tombstone:
        """Of a removed image."""
        return self.tombstones.get(id) or Tombstone(
            reason="removed", time=self.upgraded or time.time()
        )

    def after(self, commit: Commit) -> State:
        changes: dict[str, Any] = {
            "commit": self.commit + 1,
            "token": commit.token,
            "sighted": max(self.sighted, commit.sighted),
            "next_ordinal": max([self.next_ordinal, *(part.end for part in commit.segments)]),
            "segments": self.segments + commit.segments,
        }
        # A generation that keeps its name has only other search settings.
        reindexed = commit.generation and commit.generation.name != self.generation.name
        if commit.replaces or reindexed:
            changes["segments"] = commit.segments + self.segments[commit.replaces :]
            changes |= {"epoch": self.commit + 1}
        else:
            rows = sum(part.rows for part in commit.segments)
            if commit.format_version == 1:  # later, these write their records too
                rows += len(commit.removed) + len(commit.restored)
            changes["changes_since_fit"] = self.changes_since_fit + rows
        if commit.generation:
            changes |= {"generation": commit.generation, "fit": None if reindexed else self.fit}
        if commit.fit:
            changes |= {"fit": commit.fit, "changes_since_fit": 0}
        if "epoch" in changes or commit.fit or commit.swept:
            kept = {changes.get("fit", self.fit), *(part.key for part in changes["segments"])}
            old = {self.fit, *(part.key for part in self.segments)} - kept
            retired = self.retired | {key: commit.time for key in old if key}
            changes["retired"] = {key: retired[key] for key in retired.keys() - commit.swept}
        if commit.aliases:
            changes["aliases"] = commit.aliases
        if commit.format_version > self.format_version:
            changes |= {"format_version": commit.format_version, "upgraded": commit.time}
        return self.model_copy(update=changes | self._removals(commit) | self._marks(commit))

    def _removals(self, commit: Commit) -> dict[str, Any]:
        changes: dict[str, Any] = {}
        if commit.removed or commit.restored or commit.tombstones:
            for name in ("removed", "tombstones"):
                changes[name] = getattr(self, name) | getattr(commit, name)
                for id in commit.restored:
                    changes[name].pop(id, None)
        if commit.withdrawn or commit.swept:
            withdrawn = self.withdrawn | dict.fromkeys(commit.withdrawn, commit.time)
            changes["withdrawn"] = {id: withdrawn[id] for id in withdrawn.keys() - commit.swept}
        return changes

    def _marks(self, commit: Commit) -> dict[str, Any]:
        changes: dict[str, Any] = {}
        # An erased image comes back by reading its archive.
        if EVERY_ARCHIVE in commit.reopened or (commit.restored and commit.format_version == 1):
            changes["finished"] = {}
        elif commit.finished or commit.reopened:
            changes["finished"] = {
                digest: mark
                for digest, mark in self.finished.items()
                if isinstance(mark, int) or mark.name not in commit.reopened
            } | commit.finished
        if commit.action == "purge":  # or a hasty `undo` would take back something else
            changes["undoable"] = ()
        elif commit.undoable or commit.undoes:
            left = [number for number in self.undoable if number != commit.undoes]
            changes["undoable"] = (*left, *[self.commit + 1] * commit.undoable)[-_UNDO_DEPTH:]
        return changes
