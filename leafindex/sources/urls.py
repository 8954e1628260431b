"""URLs as records keep them: every reader of an index sees an image's source and fields."""

import hashlib
import re
from dataclasses import dataclass
from urllib.parse import unquote, urlsplit

from leafindex.sources.paths import is_image

# Each is matched against a parameter as `name=value`, its name in lower case without punctuation.
_SECRET = re.compile(
    r"(x(amz|goog)\w*|\w*(token|secret|password|signature|credentials?|sessionid|accessid)"
    r"|\w*(api|access|auth|app|secret|private|subscription|session|resource|rl)key(id)?"
    r"|sig|hmac|jwt|auth|authorization|passwd|pwd|hdnts|keypairid)=|key=AIza"
)
_EXPIRY = re.compile(r"(exp|expires|expiry|expiration|policy|s[et]|sk[et])=")
_BY_OBJECT_STORE = re.compile(r"(x(amz|goog)signature|awsaccesskeyid|googleaccessid|keypairid|sv)=")
_SIGNATURE = re.compile(r"(\w*signature|sig|hmac)=")
_IDENTIFIER = re.compile(r"(\w*(id|file|name|path|url)|key|image|img|photo)=.")
_IN_TEXT = re.compile(r"https?://[^\s|\"<>]+", re.IGNORECASE)


@dataclass(frozen=True)
class PublicUrl:
    text: str
    """Without a password, a secret parameter or the time at which that expires."""
    secret_digest: str = ""
    """Of the secrets, if they could be what tells this image from others."""
    names_image: bool = True
    """Whether `text` looks as if it did so alone, as `/oak.jpg` does and `/download` does not."""


def public_url(url: str) -> PublicUrl:
    try:
        parts = urlsplit(url)
    except ValueError:
        return PublicUrl(url.rpartition("@")[2].partition("?")[0])
    query, fragment = parts.query.split("&"), parts.fragment.split("&")
    plain = {one: _plain(one) for one in (*query, *fragment)}
    secrets = [one for one in plain if _SECRET.match(plain[one])]
    expiries = [one for one in plain if secrets and _EXPIRY.match(plain[one])]
    dropped = {*secrets, *expiries}
    text = parts._replace(
        netloc=parts.netloc.rpartition("@")[2],
        query="&".join(one for one in query if one not in dropped),
        fragment="&".join(one for one in fragment if one not in dropped),
    ).geturl()
    if not secrets or any(map(_BY_OBJECT_STORE.match, plain.values())):
        return PublicUrl(text)  # a store's signature is for the object that the path names
    digest = hashlib.sha256(ascii([text, *sorted(secrets)]).encode()).hexdigest()[:24]
    signed = expiries or any(_SIGNATURE.match(plain[one]) for one in secrets)
    identified = any(_IDENTIFIER.match(plain[one]) for one in plain.keys() - dropped)
    numbered = re.search(r"/(?!v[\d.]+(/|$))[^/]*\d", parts.path)  # but not by an API's version
    return PublicUrl(text, digest, bool(signed or identified or numbered or is_image(parts.path)))


def without_secrets(text: str) -> str:
    """Any text, with each URL in it made public."""
    return _IN_TEXT.sub(lambda url: public_url(url[0]).text, text) if "://" in text else text


def _plain(parameter: str) -> str:
    name, _, value = parameter.partition("=")
    return re.sub(r"[\W_]", "", unquote(name).removeprefix("amp;")).lower() + f"={value}"
