"""Rows by key, on disk: a biodiversity download has more of them than fit in memory."""

import json
import sqlite3
from collections.abc import Iterable, Mapping
from typing import Self


class DiskMap:
    def __init__(self, rows: Iterable[tuple[str, Mapping[str, str]]] = ()) -> None:
        # With no name, SQLite makes a private temporary file and deletes it on closing.
        self._database = sqlite3.connect("", check_same_thread=False)
        self._database.execute("create table found (key text primary key, row text)")
        for key, row in rows:
            self.add(key, row)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._database.close()

    def add(self, key: str, row: Mapping[str, str]) -> bool:
        """False if the key is taken; the first row stays."""
        values = ascii(key), json.dumps(row)
        return (
            self._database.execute("insert or ignore into found values (?, ?)", values).rowcount > 0
        )

    def get(self, key: str) -> dict[str, str]:
        found = self._database.execute(
            "select row from found where key = ?", (ascii(key),)
        ).fetchone()
        return dict(json.loads(found[0])) if found else {}
