"""A commit, and the state that all commits up to it add up to."""

import time
import uuid
from collections.abc import Sequence
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray
from pydantic import BaseModel, ConfigDict, Field

FORMAT_VERSION = 1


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


class Commit(_Frozen):
    format_version: int = FORMAT_VERSION
    token: str = Field(default_factory=lambda: uuid.uuid4().hex)
    """Tells a writer's own commit from a rival's equal one."""
    time: float = Field(default_factory=time.time)
    generation: Generation | None = None
    segments: tuple[Segment, ...] = ()
    replaces: int = 0
    """How many leading segments `segments` take the place of. With 0 they are appended."""
    removed: dict[str, int] = {}
    """Tombstones: id to ordinal."""
    restored: tuple[str, ...] = ()
    swept: tuple[str, ...] = ()
    """Retired keys that have been deleted."""
    aliases: str | None = None
    """Key of the whole table from old label names to new."""
    finished: dict[str, int] = {}
    """Archives that need not be opened again: digest to number of images."""
    fit: str | None = None


class State(_Frozen):
    format_version: int = FORMAT_VERSION
    commit: int
    generation: Generation
    epoch: int = 0
    """The last commit that rewrote `segments`. Within an epoch they only grow at the end."""
    segments: tuple[Segment, ...] = ()
    next_ordinal: int = 0
    removed: dict[str, int] = {}
    fit: str | None = None
    aliases: str | None = None
    finished: dict[str, int] = {}
    retired: dict[str, float] = {}
    """Replaced segments and fits that still await deletion, and when each was replaced."""
    changes_since_fit: int = 0
    """Records added, changed, removed or restored."""

    def after(self, commit: Commit) -> State:
        changes: dict[str, Any] = {
            "commit": self.commit + 1,
            "next_ordinal": max([self.next_ordinal, *(part.end for part in commit.segments)]),
            "segments": self.segments + commit.segments,
        }
        # A generation that keeps its name has only other search settings.
        reindexed = commit.generation and commit.generation.name != self.generation.name
        if commit.replaces or reindexed:
            changes["segments"] = commit.segments + self.segments[commit.replaces :]
            changes |= {"epoch": self.commit + 1}
        else:
            rows = (
                sum(part.rows for part in commit.segments)
                + len(commit.removed)
                + len(commit.restored)
            )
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
        if commit.finished or commit.restored:  # an erased image comes back by reading its archive
            changes["finished"] = {} if commit.restored else self.finished | commit.finished
        if commit.removed or commit.restored:
            removed = self.removed | commit.removed
            for id in commit.restored:
                del removed[id]
            changes["removed"] = removed
        return self.model_copy(update=changes)
