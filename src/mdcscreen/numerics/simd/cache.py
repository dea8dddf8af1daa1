"""A disk cache of machine code in which a stale, corrupt or unreadable file is a cache miss.

Numba's file format gives no such guarantee: it trusts an index that is written before the code,
unpickles both without a checksum, and tracks a function's source file but not those of its callees.
"""

import hashlib
import os
import pickle
import sys
from contextlib import suppress
from importlib.resources import files
from importlib.resources.abc import Traversable
from pathlib import Path
from typing import Any

import numba
import numpy as np
from numba.core.caching import FunctionCache
from numba.core.serialize import dumps


def _hash_source(directory: Traversable) -> bytes:
    """Hash the names and contents of all Python files under `directory`."""
    digest = hashlib.sha256()
    for entry in sorted(directory.iterdir(), key=lambda entry: entry.name):
        if entry.name.endswith(".py"):
            digest.update(entry.name.encode() + hashlib.sha256(entry.read_bytes()).digest())
        elif entry.is_dir() and entry.name != "__pycache__":
            digest.update(entry.name.encode() + _hash_source(entry))
    return digest.digest()


_VERSIONS = numba.__version__, np.__version__, sys.version
# Any edit to the package invalidates all machine code, including edits to callees and constants.
SOURCE_HASH = _hash_source(files("mdcscreen"))
_DIGEST_SIZE = hashlib.sha256().digest_size


class CodeCache(FunctionCache):
    """Numba's function cache, with checksummed files."""

    def __init__(self, function: Any) -> None:
        FunctionCache.__init__(self, function)
        self._cache_file: Any = _SealedFiles(function, Path(self.cache_path))

    def save_overload(self, sig: Any, data: Any) -> None:
        with suppress(OSError):  # a failed write, as on a full disk, only costs a recompilation
            FunctionCache.save_overload(self, sig, data)


class _SealedFiles:
    """One file per signature, prefixed by a digest of its payload, key and the package's source."""

    def __init__(self, function: Any, cache_directory: Path) -> None:
        self.function = function
        self.cache_directory = cache_directory

    def load(self, key: Any) -> Any:
        with suppress(OSError):
            contents = self._path(key).read_bytes()
            payload = contents[_DIGEST_SIZE:]
            if contents[:_DIGEST_SIZE] == self._seal(key, payload):
                return pickle.loads(payload)
        return None

    def save(self, key: Any, data: Any) -> None:
        path = self._path(key)
        payload = dumps(data)
        temporary_path = path.with_suffix(f".{os.urandom(8).hex()}")
        try:
            temporary_path.write_bytes(self._seal(key, payload) + payload)
            temporary_path.replace(path)
        finally:
            temporary_path.unlink(missing_ok=True)

    def _path(self, key: Any) -> Path:
        module = self.function.__module__.rpartition(".")[2]
        name = self.function.__name__
        variant = hashlib.sha256(repr((key[:2], sys.version_info[:2])).encode()).hexdigest()[:16]
        return self.cache_directory / f"{module}.{name}.{variant}.nbc"

    def _seal(self, key: Any, payload: bytes) -> bytes:
        return hashlib.sha256(repr((_VERSIONS, SOURCE_HASH, key)).encode() + payload).digest()
