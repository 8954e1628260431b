"""One Redis server's share of the hash table. Every write is one atomic, repeatable step."""

import uuid
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import islice
from typing import Any

import numpy as np
import redis
from numpy.typing import NDArray
from redis.backoff import NoBackoff
from redis.retry import Retry

from leafindex.errors import UsageError
from leafindex.match.local.buckets import BUCKET_CAP

POSTING_BYTES = 12
FULL = b"F"
"""Stands for a full bucket, whose postings nobody reads."""
_CLAIM_SECONDS = 30

# KEYS: the mark, then buckets. ARGV: the expected mark, the new one, then postings for each bucket.
_APPEND = f"""
if redis.call('GET', KEYS[1]) ~= ARGV[1] then return 0 end
for i = 2, #KEYS do
  local length = redis.call('STRLEN', KEYS[i])
  if length == 1 or #ARGV[i + 1] == 1 or length + #ARGV[i + 1] >= {BUCKET_CAP * POSTING_BYTES} then
    redis.call('SET', KEYS[i], '{FULL.decode()}')
  elseif length == 0 then redis.call('SET', KEYS[i], ARGV[i + 1])
  else redis.call('APPEND', KEYS[i], ARGV[i + 1]) end
end
redis.call('SET', KEYS[1], ARGV[2])
return 1
"""
# KEYS: the builder's claim, then keys to set. ARGV: its token, then their values.
# A flush takes the claim with it, so a table that lost keys halfway never gets its mark.
_SET = f"""
if redis.call('GET', KEYS[1]) ~= ARGV[1] then return 0 end
for i = 2, #KEYS do redis.call('SET', KEYS[i], ARGV[i]) end
redis.call('EXPIRE', KEYS[1], {_CLAIM_SECONDS})
return 1
"""


@dataclass(frozen=True)
class Mark:
    """The watermark: every image below `end` is posted, the last of them from this segment."""

    end: int
    segment: str

    def __bytes__(self) -> bytes:
        return f"{self.end} {self.segment}".encode()

    @classmethod
    def parse(cls, value: bytes | None) -> Mark | None:
        if value is None:
            return None
        end, _, segment = value.decode().partition(" ")
        return cls(int(end), segment)


BucketValues = tuple[NDArray[np.uint32], Sequence[bytes]]
"""Keys, and a value for each."""


class Partition:
    def __init__(self, url: str, timeout: float) -> None:
        try:
            # A retried pipeline could append twice; the watermark makes our own retries safe.
            self._redis: Any = redis.Redis.from_url(
                url,
                socket_timeout=timeout,
                socket_connect_timeout=timeout,
                retry=Retry(NoBackoff(), 0),
                socket_read_size=1 << 19,
            )
        except ValueError:
            raise UsageError("a Redis URL starts with redis://, rediss:// or unix://") from None
        address = self._redis.get_connection_kwargs()
        host = f"{address.get('host', 'localhost')}:{address.get('port', 6379)}"
        self.name = f"Redis at {address.get('path') or host}"
        """With no password in it."""
        self._append, self._set = map(self._redis.register_script, (_APPEND, _SET))

    def require_no_eviction(self) -> None:
        with self._as_os_errors():
            policy = self._redis.info("memory")["maxmemory_policy"]
        if policy != "noeviction":
            raise UsageError(
                f"{self.name} has maxmemory-policy {policy}: an evicted key would read as an empty "
                "bucket, so set it to noeviction"
            )

    def read(self, table: str, keys: NDArray[np.uint32]) -> tuple[Mark | None, list[bytes | None]]:
        """One MGET, so the mark is true of the buckets that come with it."""
        pool = self._redis.connection_pool
        with self._as_os_errors():
            connection = pool.get_connection()
            try:  # either call drops the connection if it fails, so no late reply is misread
                connection.send_packed_command([_mget(table, keys)])
                mark, *values = connection.read_response()
            finally:
                pool.release(connection)
        return Mark.parse(mark), values

    def mark(self, table: str) -> Mark | None:
        return self.read(table, np.empty(0, np.uint32))[0]

    def append(self, table: str, buckets: BucketValues, before: Mark, after: Mark) -> bool:
        """False, with nothing done, unless the mark is `before`."""
        keys = [_mark_key(table), *_names(table, buckets[0])]
        with self._as_os_errors():
            return bool(self._append(keys, [bytes(before), bytes(after), *buckets[1]]))

    def build(
        self,
        registry: str,
        table: str,
        batches: Iterable[BucketValues],
        found: Mark | None,
        mark: Mark,
    ) -> bool:
        """Write a whole table, then its mark, over one whose mark was `found`.

        False if another builder is at it, or Redis was wiped.
        """
        claim, token = f"{table}builder", uuid.uuid4().hex
        with self._as_os_errors():
            if not self._redis.set(claim, token, nx=True, ex=_CLAIM_SECONDS):
                return False
            if self.mark(table) != found:  # another builder has only just finished
                self._redis.delete(claim)
                return False
            if self._redis.sismember(registry, table):  # what an earlier attempt or history left
                self._delete(table, keep=claim.encode())
            self._redis.sadd(registry, table)
            for keys, values in batches:
                if not self._set([claim, *_names(table, keys)], [token, *values]):
                    return False
            return bool(
                self._set([claim, _mark_key(table)], [token, bytes(mark)])
                and self._redis.delete(claim)
            )

    def drop_others(self, registry: str, table: str) -> None:
        with self._as_os_errors():
            for other in self._redis.smembers(registry) - {table.encode()}:
                self._delete(other.decode())
                self._redis.srem(registry, other)

    def close(self) -> None:
        self._redis.close()

    def _delete(self, table: str, keep: bytes = b"") -> None:
        self._redis.delete(_mark_key(table))  # first, so that nobody trusts a half-deleted table
        names = (name for name in self._redis.scan_iter(f"{table}*", count=20_000) if name != keep)
        while batch := list(islice(names, 20_000)):
            self._redis.unlink(*batch)

    @contextmanager
    def _as_os_errors(self) -> Iterator[None]:
        try:
            yield
        except redis.RedisError as error:
            raise ConnectionError(f"{self.name}: {error}") from error


def _mark_key(table: str) -> bytes:
    return f"{table}watermark".encode()


def _mget(table: str, keys: NDArray[np.uint32]) -> bytes:
    """The command as it is sent. redis-py would spend longer encoding the keys than Redis reading them."""
    mark, start = _mark_key(table), f"${len(table) + 4}\r\n{table}"
    head = b"*%d\r\n$4\r\nMGET\r\n$%d\r\n%s\r\n" % (len(keys) + 2, len(mark), mark)
    names = np.empty(len(keys), [("start", f"S{len(start)}"), ("key", ">u4"), ("end", "S2")])
    names["start"], names["key"], names["end"] = start, keys, "\r\n"
    return head + names.tobytes()


def _names(table: str, keys: NDArray[np.uint32]) -> list[bytes]:
    """The table's prefix, then the bucket's key as four bytes."""
    names = np.empty(len(keys), [("table", f"S{len(table)}"), ("key", ">u4")])
    names["table"], names["key"] = table, keys
    return list(names.view(f"V{names.itemsize}").tolist())
