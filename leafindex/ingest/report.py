"""What an ingest did."""

from collections.abc import Callable
from dataclasses import dataclass, field

from leafindex.errors import BadInputError
from leafindex.records import Record
from leafindex.store.edits import Outcome


@dataclass
class IngestReport:
    added: int = 0
    updated: int = 0
    """Known images whose fields changed."""
    unchanged: int = 0
    removed: int = 0
    """Images that were skipped because they were removed earlier."""
    outdated: int = 0
    """Of the unchanged: those whose source now says something else, which `update` would apply."""
    unlabelled: int = 0
    """Of the added."""
    rejections: list[BadInputError] = field(default_factory=list)
    conflicts: dict[str, tuple[str, ...]] = field(default_factory=dict)
    """By id, the labels that one image came under."""
    seen: int = 0
    """Inputs dealt with so far, committed or not."""

    @property
    def rejected(self) -> int:
        return len(self.rejections)

    def count(self, outcome: Outcome, record: Record) -> None:
        self.added += outcome == "added"
        self.updated += outcome == "updated"
        self.unchanged += outcome in ("unchanged", "outdated")
        self.outdated += outcome == "outdated"
        self.removed += outcome == "removed"
        self.unlabelled += outcome == "added" and record.label is None
        if record.conflict:
            self.conflicts[record.id] = record.conflict

    def counts(self) -> dict[str, int]:
        names = ("added", "updated", "unchanged", "removed", "rejected")
        return {name: getattr(self, name) for name in names} | {"conflicts": len(self.conflicts)}


Progress = Callable[[IngestReport], None]
