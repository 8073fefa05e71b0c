"""A UTF-8 file as blocks of whole lines, so that a file of any size is read in bounded memory."""

import codecs
from collections.abc import Collection, Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from tercet.io.reading.limits import MAX_LINE_BYTES
from tercet.io.reading.messages import ReadError
from tercet.io.reading.source import File, peek, undecodable

BLOCK_BYTES = 1 << 23
QUOTE_SEARCH_BYTES = 1 << 20
CACHE_BYTES = 1 << 18


@dataclass(frozen=True)
class Block:
    data: bytes
    first_line: int

    def count(self, character: str) -> int:
        """Several times as fast as `bytes.count`."""
        if ord(character) not in self.data:
            return 0
        return sum(int(np.count_nonzero(piece == ord(character))) for piece in self.pieces())

    def pieces(self, overlap: int = 0) -> Iterator[np.ndarray]:
        """The bytes as arrays that fit the CPU's cache."""
        codes = np.frombuffer(self.data, np.uint8)
        return (codes[at : at + CACHE_BYTES + overlap] for at in range(0, len(codes), CACHE_BYTES))

    @cached_property
    def _line_feeds(self) -> int:
        return self.count("\n")

    @cached_property
    def has_one_line_end(self) -> bool:
        """Whether the lines all end in LF, or all in CR LF."""
        return self.count("\r") in (0, self._line_feeds)

    @cached_property
    def n_lines(self) -> int:
        if not self.has_one_line_end:
            return len(self.data.splitlines())
        return self._line_feeds + (self.data[-1:] not in (b"", b"\n"))

    def lines(self, skip: Collection[int] = ()) -> Iterator[tuple[int, str]]:
        """Each line's number, and its text with a line feed."""
        for number, line in enumerate(self.data.splitlines(), self.first_line):
            if number not in skip:
                try:
                    yield number, line.decode() + "\n"
                except UnicodeError:
                    raise undecodable(f"Line {number}", "UTF-8") from None

    def cut(self, line: int) -> tuple[Block, Block]:
        """The lines before this one, and the rest."""
        count, size = max(0, line - self.first_line), 1 << 16
        while len(lines := self.data[:size].splitlines(True)) <= count and size < len(self.data):
            size *= 4
        at = sum(map(len, lines[:count]))
        rest = Block(self.data[at:], self.first_line + len(lines[:count]))
        return Block(self.data[:at], self.first_line), rest


def read_blocks(file: File) -> Iterator[Block]:
    start, line = len(codecs.BOM_UTF8) * (peek(file, 3) == codecs.BOM_UTF8), 1
    while True:
        file.seek(start + BLOCK_BYTES)
        size = BLOCK_BYTES + len(file.readline(MAX_LINE_BYTES))
        if size == BLOCK_BYTES + MAX_LINE_BYTES:
            raise ReadError(f"A line is longer than {MAX_LINE_BYTES:,} bytes, which is the limit")
        file.seek(start)
        block = Block(file.read(size), line)
        if not block.data:
            return
        if block.count('"') % 2:
            block = Block(block.data + _up_to_closing_quote(file), line)
        yield block
        start, line = start + len(block.data), line + block.n_lines


def _up_to_closing_quote(file: File) -> bytes:
    """The lines that finish a quoted cell. Nothing, if the quote was only a character in a cell."""
    lines = file.read(QUOTE_SEARCH_BYTES).splitlines(True)
    for count, line in enumerate(lines, 1):
        if line.count(b'"') % 2:
            is_whole = count < len(lines) or line.endswith(b"\n") or not file.read(1)
            return b"".join(lines[:count]) if is_whole else b""
    return b""
