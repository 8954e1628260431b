"""A species' label from the ways in which its scientific name is written."""

import re

_HYBRID = "\u00d7"
_NAME = re.compile(
    rf"(?P<genus>(?:{_HYBRID} ?)?[A-Z][a-zë-]+)(?: \([A-Z][a-z]+\))?"
    rf"(?: (?P<hybrid>{_HYBRID} ?|[xX] )?(?P<epithet>[a-z][a-zë-]+)(?![\w.']))?(?P<rest>.*)"
)
# What can follow a genus in lower case and is no epithet: doubt, or the start of an author's name.
_NO_EPITHETS = frozenset("sp spp spec indet cf aff de del du ex van von".split())  # noqa: SIM905


def species_of(scientific_name: str) -> str:
    """Without authors or lower ranks. Blank for a genus or above; as it is if it is no Latin name."""
    name = " ".join(scientific_name.split())
    found = _NAME.fullmatch(name)
    if not found or re.search(rf" [x{_HYBRID}] ", found["rest"]):  # a cross is neither parent
        return name
    cultivar = re.search(r" ['\u2018][^'\u2018]+['\u2019]$", found["rest"])
    if not found["epithet"] or found["epithet"] in _NO_EPITHETS:
        return found["genus"] + cultivar[0] if cultivar else ""
    sign = f"{_HYBRID} " if found["hybrid"] else ""
    return f"{found['genus']} {sign}{found['epithet']}{cultivar[0] if cultivar else ''}"


def with_genus(genus: str, species: str) -> str:
    """`species` is an epithet in any letter case, or else a whole name, which is left as it is."""
    first, _, rest = species.partition(" ")
    if re.split(r"[ _]", species)[0].casefold() == genus.casefold():
        return species
    if species.islower() or (first.islower() and "." not in first):
        return f"{genus} {species}"
    # An author, a rank or a cultivar may follow an epithet. Any other word makes a whole name.
    if (
        first.replace("-", "").isalpha()
        and first != first.lower()
        and re.match(r"$|[('&]|\w+\.", rest)
    ):
        return f"{genus} {first.lower()} {rest}".rstrip()
    return species
