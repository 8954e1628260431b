"""Where float weights come from, and their fingerprints."""

import hashlib
import os
from functools import cache
from pathlib import Path

import platformdirs

from leafindex.errors import ModelError

_FILE = "model.safetensors"


def cache_folder() -> Path:
    """Holds exported networks. Safe to delete."""
    folder = Path(os.environ.get("LEAFINDEX_CACHE") or platformdirs.user_cache_dir("leafindex"))
    folder.mkdir(parents=True, exist_ok=True)
    return folder


def weights_file(model: str) -> Path:
    """The weights of a timm model: from `$LEAFINDEX_MODELS` if set, else from Hugging Face."""
    if folder := os.environ.get("LEAFINDEX_MODELS"):
        path = Path(folder, model, _FILE)
        if not path.is_file():
            raise ModelError(f"{path} is missing. {_how_to_get(model, folder)}")
        return path
    return _from_hub(model)


@cache
def _from_hub(model: str) -> Path:
    os.environ.setdefault("HF_HUB_DISABLE_TELEMETRY", "1")
    from huggingface_hub import hf_hub_download, try_to_load_from_cache

    # hf_hub_download would ask the hub for a newer revision on every start.
    cached = try_to_load_from_cache(f"timm/{model}", _FILE)
    if isinstance(cached, str):
        return Path(cached)
    try:
        return Path(hf_hub_download(f"timm/{model}", _FILE))
    except Exception as error:  # the hub's client lets its HTTP library's errors through
        raise ModelError(
            f"cannot download the weights of {model} ({error}). {_how_to_get(model, 'FOLDER')}"
        ) from error


def _how_to_get(model: str, folder: str) -> str:
    return (
        f"On a machine that is online, run `hf download timm/{model} {_FILE} "
        f"--local-dir {folder}/{model}`, and set LEAFINDEX_MODELS={folder} here."
    )


def fingerprint(model: str) -> str:
    """SHA-256 of the float weights, remembered until the file's size or time changes."""
    path = weights_file(model).resolve()
    stat = path.stat()
    version = hashlib.sha256(f"{path}:{stat.st_size}:{stat.st_mtime_ns}".encode()).hexdigest()
    note = cache_folder() / f"{version[:24]}.sha256"
    if not note.exists():
        draft = note.with_suffix(f".{os.urandom(4).hex()}")
        with path.open("rb") as file:
            draft.write_text(hashlib.file_digest(file, "sha256").hexdigest())
        draft.replace(note)
    return note.read_text()
