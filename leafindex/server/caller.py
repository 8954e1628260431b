"""Who is asking, and what they may see and do."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Annotated, Any, get_args

from fastapi import Depends, HTTPException, Request
from fastapi.security import HTTPBearer

from leafindex import parse_filters
from leafindex.index import Contributor
from leafindex.records import Record
from leafindex.server.bodies import Image
from leafindex.server.keys import Key, Role

_ROLES = get_args(Role)


@dataclass(frozen=True)
class Caller:
    key: Key | None
    """None on a server with no keys."""
    public_fields: tuple[str, ...]
    requests_left: int

    @property
    def name(self) -> str | None:
        return self.key.name if self.key else None

    @property
    def role(self) -> Role:
        return self.key.role if self.key else "curate"

    @property
    def curates(self) -> bool:
        return self.role == "curate"

    def require(self, role: Role) -> None:
        if _ROLES.index(self.role) < _ROLES.index(role):
            raise HTTPException(403, f"this needs the role {role}, and the key has {self.role}")

    def may_change(self, record: Record) -> bool:
        return self.role != "read" and Contributor(self.name, self.curates).may_change(record)

    def contributor(self) -> Contributor:
        self.require("contribute")
        return Contributor(self.name, self.curates)

    def filter(self, conditions: Iterable[str]) -> dict[str, list[str]]:
        """From FIELD=VALUE texts. Filtering by a field would reveal it, one guess at a time."""
        where = parse_filters(conditions)
        for field in where:
            if not (self.curates or field in self.public_fields):
                allowed = ", ".join(self.public_fields)
                raise HTTPException(403, f"only curators filter by {field!r}: use {allowed}")
        return where

    def view[View: Image](self, record: Record, shape: type[View], **more: Any) -> View:
        """The one way in which a record leaves the server."""
        fields = dict(record) | {"conflict": record.conflict, "claims": record.claims}
        if not self.curates:
            extra = {name: record.extra[name] for name in record.extra.keys() & self.public_fields}
            fields = {name: fields[name] for name in fields.keys() & self.public_fields}
            fields["extra"] = extra
        link, editable = self.link(record.id), self.may_change(record)
        return shape(**fields, **more, thumbnail=link, editable=editable)

    def link(self, id: str) -> str:
        path = f"/v1/images/{id}/thumbnail"
        return f"{path}?signature={self.key.sign(id)}" if self.key else path


class _Admitted(HTTPBearer):
    """The gate has checked the key, before any upload was read. This names it in the schema."""

    async def __call__(self, request: Request) -> Caller:  # type: ignore[override]
        caller: Caller = request.state.caller
        return caller


Calling = Annotated[Caller, Depends(_Admitted(scheme_name="key"))]
