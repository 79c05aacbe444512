"""Finds strings among millions, in arrays that processes can share."""

import hashlib
from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np
import pyarrow as pa

_BATCH = 2**16


def hashes(keys: Iterable[str], salt: str = "") -> np.ndarray:
    digests = b"".join(hashlib.blake2b((salt + key).encode(), digest_size=8).digest() for key in keys)
    return np.frombuffer(digests, "<u8")


def column_hashes(keys: pa.Array | pa.ChunkedArray, salt: str = "") -> np.ndarray:
    batches = (keys[start : start + _BATCH].to_pylist() for start in range(0, len(keys) + 1, _BATCH))
    return np.concatenate([hashes(batch, salt) for batch in batches])


@dataclass(frozen=True)
class Lookup:
    """A hash index of strings. A key takes 16 bytes, against about 100 in a dict. Of equal keys, the first is found."""

    sorted_hashes: np.ndarray
    positions: np.ndarray

    @classmethod
    def of(cls, keys: pa.Array | pa.ChunkedArray) -> "Lookup":
        found = column_hashes(keys)
        order = found.argsort(kind="stable")
        return cls(found[order], order)

    def find(self, keys: Iterable[str]) -> np.ndarray:
        """Return each key's position in the array that the index was built from, or -1 if it is absent."""
        wanted = hashes(keys)
        if not len(self.positions):
            return np.full(len(wanted), -1)
        places = self.sorted_hashes.searchsorted(wanted).clip(max=len(self.positions) - 1)
        return np.where(self.sorted_hashes[places] == wanted, self.positions[places], -1)
