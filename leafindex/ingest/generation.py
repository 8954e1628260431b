"""Start a generation, and build the extractor that belongs to one."""

import threading
from dataclasses import replace

from leafindex.blobs.protocol import Blobs
from leafindex.coordinator.snapshot import stored_profile
from leafindex.describe.channel import Tools
from leafindex.describe.extractor import Extractor, code_fingerprints, fingerprints
from leafindex.describe.local.rmmh import HashModel, shipped_hash_model
from leafindex.describe.networks.runtime import Runtime
from leafindex.describe.profile import Profile, parse_profile
from leafindex.errors import ModelError
from leafindex.match.stored import stored_descriptors
from leafindex.store.catalogue import Catalogue
from leafindex.store.sealed import read_sealed, write_sealed
from leafindex.store.state import Commit, Generation
from leafindex.store.store import Store

_SIZES_SAMPLED = 128


def new_generation(
    blobs: Blobs, profile: Profile, hash_model: HashModel | None = None
) -> Generation:
    prints = fingerprints(profile)  # first, so that missing weights leave no half-made index
    model = hash_model.to_bytes() if hash_model else shipped_hash_model()
    return Generation(
        profile=profile.model_dump(mode="json"),
        fingerprints=prints,
        hash_model=write_sealed(blobs, "models", ".safetensors", model),
    )


def load_extractor(blobs: Blobs, generation: Generation, runtime: Runtime) -> Extractor:
    """Refuses to describe images in any way but the one the index was built with."""
    profile = parse_profile(generation.profile, blobs.uri)
    check_code(blobs.uri, generation, profile)
    code = code_fingerprints(profile)
    for name, found in fingerprints(profile).items():
        if name not in code and found != (expected := generation.fingerprints.get(name, "")):
            raise ModelError(
                f"{blobs.uri} was built with another {name} ({expected[:12]}, here {found[:12]}). "
                "Point LEAFINDEX_MODELS at the original weights, or run `leafindex reindex`."
            )
    hash_model = HashModel.from_bytes(read_sealed(blobs, generation.hash_model))
    return Extractor(profile, Tools(runtime, hash_model))


def check_code(uri: str, generation: Generation, profile: Profile) -> None:
    for name, found in code_fingerprints(profile).items():
        if generation.fingerprints.get(name, found) != found:
            raise ModelError(
                f"the {name} has other code or sizes than when {uri} was built. Put its old code "
                "back, or run `leafindex reindex` to describe every image with the new."
            )


def pin_code(store: Store) -> None:
    """Format 1 kept no fingerprint of custom channels. Take today's, if their sizes are the stored ones."""

    def plan(catalogue: Catalogue) -> Commit | None:
        generation, profile = catalogue.state.generation, stored_profile(catalogue)
        check_code(catalogue.blobs.uri, generation, profile)
        if (
            prints := generation.fingerprints | code_fingerprints(profile)
        ) == generation.fingerprints:
            return None
        stored_descriptors(catalogue, catalogue.live_ordinals()[:_SIZES_SAMPLED], profile.spaces)
        return Commit(generation=generation.model_copy(update={"fingerprints": prints}))

    if any(":" in one["use"] for one in store.catalogue.state.generation.profile["channels"]):
        store.commit(plan)


class Extractors:
    """One extractor for each generation, loaded on first use."""

    def __init__(self, blobs: Blobs, runtime: Runtime) -> None:
        self.blobs, self.runtime = blobs, runtime
        self._serial_runtime = replace(runtime, threads=1)
        self._loaded: dict[tuple[str, bool], Extractor] = {}
        self._lock = threading.Lock()

    def of(self, generation: Generation, *, serial: bool = False) -> Extractor:
        """Many images at once go faster `serial`, with a thread each; one goes faster on all cores."""
        key = generation.name, serial and self.runtime.device == "cpu"
        with self._lock:
            if key not in self._loaded:
                runtime = self._serial_runtime if key[1] else self.runtime
                self._loaded[key] = load_extractor(self.blobs, generation, runtime)
            return self._loaded[key]
