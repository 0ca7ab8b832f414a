"""A persistent cache of endpoint responses, so that no request is billed twice. Stores no request text or API key."""

import hashlib
import json
import sqlite3
import threading
from pathlib import Path
from typing import Any

FORMAT_VERSION = 1


class ResponseCache:
    """A SQLite table of JSON responses, keyed by the SHA-256 of the request. In memory if `path` is None."""

    def __init__(self, path: Path | None) -> None:
        self._path, self._lock = path, threading.Lock()
        if path:
            path.parent.mkdir(parents=True, exist_ok=True)
        self._connection = sqlite3.connect(path or ":memory:", isolation_level=None, check_same_thread=False)
        self._execute_sql("create table if not exists answers (request primary key, answer)")
        self._execute_sql("insert or ignore into answers values ('format_version', ?)", FORMAT_VERSION)
        (version,) = self._execute_sql("select answer from answers where request = 'format_version'")
        if version != FORMAT_VERSION:
            raise ValueError(f"{path} has format_version {version}; upgrade t2sfast to read it")

    def _execute_sql(self, statement: str, *values: object) -> Any:
        try:
            with self._lock:
                return self._connection.execute(statement, values).fetchone()
        except sqlite3.DatabaseError as error:
            raise ValueError(f"{self._path} cannot be used as a response cache: {error}") from None

    def get(self, request: object) -> Any:
        row = self._execute_sql("select answer from answers where request = ?", _hash_request(request))
        return row and json.loads(row[0])

    def put(self, request: object, response: object) -> None:
        self._execute_sql("insert or replace into answers values (?, ?)", _hash_request(request), json.dumps(response))

    def close(self) -> None:
        self._connection.close()


def _hash_request(request: object) -> bytes:
    return hashlib.sha256(json.dumps(request, sort_keys=True).encode()).digest()
