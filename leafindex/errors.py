"""Every error that leafindex raises on purpose."""


class LeafIndexError(Exception):
    """Base class. The message names the cause and is fit to show to a user."""


class UsageError(LeafIndexError, ValueError):
    """An argument or a setting makes no sense."""


class BadInputError(LeafIndexError, ValueError):
    """One file or record cannot be used. Other inputs are not affected."""

    def __init__(self, source: str, reason: str) -> None:
        super().__init__(source, reason)
        self.source = source
        self.reason = reason

    def __str__(self) -> str:
        return f"{self.source}: {self.reason}"


class NotFoundError(LeafIndexError, LookupError):
    """No such index, image or source."""


class StoreError(LeafIndexError):
    """The index cannot be read or written as it is."""


class ReplacedError(StoreError):
    """The index at this address is no longer the one that was opened."""


class ModelError(LeafIndexError):
    """A network's weights are missing, or are not the ones the index was built with."""


class UnavailableError(LeafIndexError):
    """A service that the index depends on is down. Trying again later may work."""


class RemovedError(LeafIndexError):
    """The image was removed, and stays out until it is restored."""


class MissingSourcesError(StoreError):
    """Some images could not be read again, so the index stays as it was."""

    def __init__(self, images: list[BadInputError]) -> None:
        super().__init__(
            f"{len(images)} images cannot be described again, so nothing was changed: name the "
            "places they have moved to as sources, or remove them"
        )
        self.images = images


class ForbiddenError(LeafIndexError):
    """The change is not this contributor's to make."""


class TakenError(LeafIndexError):
    """Someone else's image has that external id."""


def unexpected(error: BaseException) -> BaseException | None:
    """For a log's `exc_info`: the error, unless its message alone tells the operator what to do."""
    nameless = isinstance(error, FileNotFoundError) and error.errno and not error.filename
    return None if isinstance(error, LeafIndexError | OSError) and not nameless else error
