"""Fields from file names, such as `{label}_{part}_{n}` from `015FZ_U_01.png`."""

import re
import unicodedata
from functools import lru_cache

from leafindex.errors import BadInputError, UsageError
from leafindex.sources.paths import steps, without_suffix

_PLACES = re.compile(r"\{(\w*)\}")


@lru_cache(maxsize=8)
def compile_pattern(pattern: str) -> re.Pattern[str]:
    """A field ends at the character that follows it. Only the label may hold that character too."""
    pieces = _PLACES.split(unicodedata.normalize("NFC", pattern))
    texts, names = pieces[::2], pieces[1::2]
    named = [name for name in names if name]
    if not named or not all(map(str.isidentifier, named)) or set("{}") & set("".join(texts)):
        raise UsageError(f"the name pattern {pattern!r} needs fields, as in '{{label}}_{{n}}'")
    if len(set(named)) < len(named) or not all(texts[1:-1]):
        raise UsageError(f"in {pattern!r}, each field must come once, with text between fields")
    expression = re.escape(texts[0])
    for name, after in zip(names, texts[1:], strict=True):
        value = f"[^/{'' if name == 'label' else re.escape(after[:1])}]+"
        expression += (f"(?P<{name}>{value})" if name else value) + re.escape(after)
    return re.compile(expression, re.IGNORECASE)


def name_values(pattern: str, source: str) -> dict[str, str]:
    """A pattern with slashes takes in as many folders."""
    ending = unicodedata.normalize("NFC", "/".join(steps(source)[-pattern.count("/") - 1 :]))
    for text in (without_suffix(ending), ending):
        if found := compile_pattern(pattern).fullmatch(text):
            return found.groupdict()
    raise BadInputError(source, f"its name does not fit the pattern {pattern!r}")
