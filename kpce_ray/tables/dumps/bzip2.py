"""Decompresses a bz2 file from any byte onwards.

The format is a series of blocks that each decode alone and have their own checksum. A block, or the end of a stream,
begins with a mark of 48 bits, at any bit of the file.
"""

import io
from collections.abc import Iterator
from itertools import chain, pairwise
from typing import IO, NamedTuple

import numpy as np

_BLOCK, _END, _MARK_BITS = 0x314159265359, 0x177245385090, 48
_CHECKSUM_BITS = 32
_MAX_END_BITS = _MARK_BITS + _CHECKSUM_BITS + 7 + 32  # With the padding, and the header of the next stream.
_READ_BYTES, _MAX_BLOCK_BYTES = 2**19, 2**22

# Wherever a mark starts in one 16-bit word, it fills the next with one of these values.
_MAY_FOLLOW = np.zeros(2**16, bool)
_MAY_FOLLOW[[mark >> (16 + shift) & 0xFFFF for mark in (_BLOCK, _END) for shift in range(16)]] = True


class _Bits(NamedTuple):
    """The bits from one mark to the next. `start` is their place in the file."""

    start: int
    size: int
    value: int

    def first(self, count: int) -> int:
        return self.value >> max(self.size - count, 0)


def blocks(file: IO[bytes], start: int) -> Iterator[tuple[int, bytes]]:
    """Yield the place and the decompressed bytes of each block that begins at or after the byte `start`.

    Compressed data can hold a mark by chance, so a first block that does not decode is passed over, unless `start` is
    0. If it is a damaged block, whoever reads on from the block before it finds that.
    """
    may_be_false, is_taken = start > 0, False
    for bits, following in pairwise(chain(_between_marks(file, start), [None])):
        if is_taken:
            is_taken = False
        elif bits and bits.first(_MARK_BITS) == _BLOCK:
            content = _decoded(bits) if following else None
            if content is None and following:
                size, value = bits.size + following.size, bits.value << following.size | following.value
                is_taken = (content := _decoded(_Bits(bits.start, size, value))) is not None
            if content is not None:
                yield bits.start // 8, content
            elif not may_be_false:
                raise OSError(
                    f"its bz2 data is {'damaged' if following else 'cut short'} after byte {bits.start // 8:,}"
                )
        elif bits and following and bits.size > _MAX_END_BITS and not may_be_false:
            raise OSError(f"its bz2 data is damaged after byte {bits.start // 8:,}")
        may_be_false = False


def _between_marks(file: IO[bytes], start: int) -> Iterator[_Bits]:
    def cut(first: int, end: int) -> _Bits:
        value = int.from_bytes(held[first // 8 : -(-end // 8)]) >> (-end % 8) & ((1 << end - first) - 1)
        return _Bits(8 * start + first, end - first, value)

    file.seek(start)
    held, marks = b"", list[int]()
    while more := file.read(_READ_BYTES):
        held += more
        marks = _marks(held)
        yield from (cut(first, end) for first, end in pairwise(marks))
        if marks:
            passed = marks[-1] // 8
            held, start, marks = held[passed:], start + passed, [marks[-1] % 8]
        if len(held) > _MAX_BLOCK_BYTES:
            raise OSError(f"its bz2 data is damaged after byte {start:,}")
    if marks:
        yield cut(marks[-1], 8 * len(held))


def _marks(content: bytes) -> list[int]:
    words = np.frombuffer(content + bytes(4 + len(content) % 2), ">u2")
    places = np.flatnonzero(_MAY_FOLLOW.take(words[1:-2]))
    windows = words[places[:, None] + np.arange(4)].astype(">u2").view(">u8")
    shifted = windows >> np.arange(16, 0, -1, dtype=np.uint64) & np.uint64(2**_MARK_BITS - 1)
    rows, shifts = np.nonzero((shifted == _BLOCK) | (shifted == _END))
    return [place for place in (16 * places[rows] + shifts).tolist() if place + _MARK_BITS <= 8 * len(content)]


def _decoded(block: _Bits) -> bytes | None:
    """Decode a block as a stream of its own, whose checksum is then the block's. Return None if that fails."""
    import indexed_bzip2

    checksum = block.first(_MARK_BITS + _CHECKSUM_BITS) & (2**_CHECKSUM_BITS - 1)
    size = block.size + _MARK_BITS + _CHECKSUM_BITS
    stream = (block.value << _MARK_BITS | _END) << _CHECKSUM_BITS | checksum
    content = b"BZh9" + (stream << (-size % 8)).to_bytes(-(-size // 8))
    try:
        with indexed_bzip2.open(io.BytesIO(content), parallelization=1) as decoder:
            return decoder.read()
    except (RuntimeError, ValueError, IndexError, ArithmeticError):
        return None
