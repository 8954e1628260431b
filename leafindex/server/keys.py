"""API keys. The file holds only their digests, and a running server follows changes to it."""

import hashlib
import hmac
import logging
import secrets
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import Annotated, Literal

from filelock import FileLock
from pydantic import BaseModel, ConfigDict, StringConstraints, TypeAdapter, ValidationError

from leafindex.errors import LeafIndexError, NotFoundError, UsageError
from leafindex.index import sync_folder, write_synced

Role = Literal["read", "contribute", "curate"]

_HINT_LENGTH = 16

_log = logging.getLogger(__name__)


class Key(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid")

    name: Annotated[str, StringConstraints(pattern=r"^[\w.@+-]{1,100}$")]
    """Contributions belong to the name, so they outlive a key that is replaced."""
    role: Role
    sha256: Annotated[str, StringConstraints(pattern=r"^[0-9a-f]{64}$")]

    def sign(self, id: str) -> str:
        """A pass to one thumbnail, for links that cannot carry the key. It ends with the key."""
        proof = hmac.digest(self.sha256.encode(), id.encode(), "sha256")[:16]
        return self.sha256[:_HINT_LENGTH] + proof.hex()


_KEYS = TypeAdapter(list[Key])


class Keyring:
    def __init__(self, path: Path) -> None:
        self._path = path
        self._stamp = self._stamp_now()
        self._hold(read_keys(path))
        if not self._by_hint:
            raise UsageError(f"{path} holds no key: make one with `leafindex add-key`")

    def holder(self, secret: str) -> Key | None:
        digest = _digest(secret)
        key = self._hinted(digest)
        return key if key and hmac.compare_digest(key.sha256, digest) else None

    def signer(self, id: str, signature: str) -> Key | None:
        key = self._hinted(signature)
        genuine = key and hmac.compare_digest(key.sign(id).encode(), signature.encode())
        return key if genuine else None

    def _hinted(self, text: str) -> Key | None:
        if (stamp := self._stamp_now()) != self._stamp:
            self._stamp = stamp
            try:
                self._hold(read_keys(self._path))
            except (LeafIndexError, OSError) as error:
                self._hold([])  # the edit may have been meant to revoke one
                _log.warning("Refusing every key until this is mended: %s", error)
        return self._by_hint.get(text[:_HINT_LENGTH])

    def _hold(self, keys: list[Key]) -> None:
        self._by_hint = {key.sha256[:_HINT_LENGTH]: key for key in keys}

    def _stamp_now(self) -> tuple[int, int, int] | None:
        try:
            status = self._path.stat()
        except OSError:
            return None
        return status.st_ino, status.st_ctime_ns, status.st_size


def read_keys(path: Path) -> list[Key]:
    try:
        return _KEYS.validate_json(path.read_bytes())
    except FileNotFoundError:
        raise NotFoundError(f"{path}: no such file; `leafindex add-key` makes it") from None
    except ValidationError as error:  # its own text would quote the file, which may hold a secret
        raise UsageError(f"{path} is not a file of keys: {error.errors()[0]['msg']}") from None


def add_key(path: Path, name: str, role: Role) -> str:
    """Returns the secret, which is kept nowhere."""
    secret = f"leaf_{secrets.token_urlsafe(32)}"
    try:
        key = Key(name=name, role=role, sha256=_digest(secret))
    except ValidationError:
        raise UsageError(f"{name!r}: a name is 1 to 100 letters, digits and _.@+-") from None

    def with_key(keys: list[Key]) -> list[Key]:
        if any(one.name == name for one in keys):
            raise UsageError(f"{path} already has a key named {name}: revoke it first")
        return [*keys, key]

    _rewrite(path, with_key)
    return secret


def revoke_key(path: Path, name: str) -> None:
    def without_key(keys: list[Key]) -> list[Key]:
        if all(one.name != name for one in keys):
            raise NotFoundError(f"{path} has no key named {name!r}")
        return [one for one in keys if one.name != name]

    _rewrite(path, without_key)


def _rewrite(path: Path, change: Callable[[list[Key]], list[Key]]) -> None:
    with FileLock(f"{path}.lock"):
        keys = change(read_keys(path) if path.exists() else [])
        # Only its owner can read a temporary file, and the rename shows a server all or nothing.
        with tempfile.NamedTemporaryFile(dir=path.parent, delete=False) as draft:
            write_synced(Path(draft.name), _KEYS.dump_json(keys, indent=2) + b"\n")
        Path(draft.name).replace(path)
        sync_folder(path.parent)  # or a power cut could bring a revoked key back


def _digest(secret: str) -> str:
    """Secrets are 256 random bits, so a slow hash would add nothing."""
    return hashlib.sha256(secret.encode()).hexdigest()
