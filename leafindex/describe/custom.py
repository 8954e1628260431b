"""Channels of a user's own: which may be imported, and how a change to one is noticed."""

import ast
import hashlib
import inspect
import os
import pkgutil
import sys
from collections.abc import Iterator
from functools import cache
from importlib.metadata import entry_points
from typing import Any

from leafindex.describe.channel import Channel

NAMED = "LEAFINDEX_CHANNELS"
PLUG_INS = "leafindex.channels"


def reference(channel: type[Channel]) -> str:
    return f"{channel.__module__}:{channel.__qualname__}"


def custom_channel(use: str, *, named: bool) -> type[Channel]:
    """An index may come from anyone, so what it names is imported only if the user has `named` it too."""
    if not (named or use in os.environ.get(NAMED, "").replace(",", " ").split()):
        loaded = [one for one in _subclasses(Channel) if reference(one) == use]
        if loaded:
            return loaded[-1]
        plug_ins = (one.load() for one in entry_points(group=PLUG_INS))
        if found := next((one for one in plug_ins if reference(one) == use), None):
            return _checked(found, use)
        raise ValueError(
            f"the channel {use} is code that an index may not run by itself. If you trust it, set "
            f"{NAMED}={use}, import it before opening the index, or install it as a plug-in"
        )
    try:
        return _checked(pkgutil.resolve_name(use), use)
    except (ImportError, AttributeError) as error:
        raise ValueError(f"cannot import {use}: {error}") from None


def _checked(found: object, use: str) -> type[Channel]:
    if not (isinstance(found, type) and issubclass(found, Channel)):
        raise ValueError(f"{use} is not a subclass of leafindex.Channel")
    return found


def _subclasses(base: Any) -> Iterator[type[Channel]]:
    for one in base.__subclasses__():
        yield one
        yield from _subclasses(one)


def code_fingerprint(channel: Channel) -> str:
    """Of its spaces, and of its `version` or else its code, comments and layout aside."""
    spaces = [(space.key, space.metric, space.dimension) for space in channel.spaces()]
    own = [
        one
        for one in type(channel).__mro__
        if not one.__module__.startswith("leafindex.") and issubclass(one, Channel)
    ]
    code = [channel.version] if channel.version else [text for one in own for text in _code(one)]
    return hashlib.sha256(ascii([spaces, code]).encode()).hexdigest()


@cache
def _code(channel: type[Channel]) -> list[str]:
    """The class, and what it uses of its module, directly or not."""
    try:
        statements = ast.parse(inspect.getsource(sys.modules[channel.__module__])).body
    except OSError, TypeError, KeyError:  # typed at a prompt, so there is none to compare
        return []
    wanted, used = {channel.__qualname__.partition(".")[0]}, set()
    while found := [one for one in statements if one not in used and wanted & _defined(one)]:
        used.update(found)
        wanted |= {node.id for one in found for node in ast.walk(one) if isinstance(node, ast.Name)}
    return [ast.unparse(one) for one in statements if one in used]


def _defined(statement: ast.stmt) -> set[str]:
    if isinstance(statement, ast.FunctionDef | ast.ClassDef):
        return {statement.name}
    if not isinstance(statement, ast.Assign | ast.AnnAssign):
        return set()
    names = (node for node in ast.walk(statement) if isinstance(node, ast.Name))
    return {node.id for node in names if isinstance(node.ctx, ast.Store)}
