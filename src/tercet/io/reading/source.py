"""From a path or standard input to a seekable, unpacked file, and from there to UTF-8."""

import bz2
import codecs
import contextlib
import gzip
import io
import lzma
import os
import re
import shutil
import sys
import tempfile
import zlib
from collections.abc import Callable, Iterator
from compression import zstd
from typing import IO, Any

import chardet

from tercet.io.reading.limits import check_growth
from tercet.io.reading.messages import ReadError, note, quoted

File = IO[bytes]
STANDARD_INPUT = "-"
COPY_BYTES = 1 << 20
JUDGED_BYTES = 1 << 26  # of a file, for its encoding, so that memory stays bounded
UNPACKERS: dict[bytes, Callable[[File], Any]] = {
    rb"\x1f\x8b": gzip.open,
    rb"BZh\d1AY&SY": bz2.open,
    rb"\xfd7zXZ\x00": lzma.open,
    rb"\x28\xb5\x2f\xfd": zstd.open,
}


def peek(file: File, count: int) -> bytes:
    file.seek(0)
    start = file.read(count)
    file.seek(0)
    return start


def size_of(file: File) -> int:
    size = file.seek(0, os.SEEK_END)
    file.seek(0)
    return size


@contextlib.contextmanager
def open_source(path: str | os.PathLike[str]) -> Iterator[File]:
    """Pipes and packed files go through a temporary file, which takes no memory and can rewind."""
    with contextlib.ExitStack() as stack:
        file: File
        if path == STANDARD_INPUT:
            file = sys.stdin.buffer
        else:
            file = stack.enter_context(open(os.path.expanduser(path), "rb"))
        if path == STANDARD_INPUT or not file.seekable():
            pipe, file = file, stack.enter_context(tempfile.TemporaryFile())
            shutil.copyfileobj(pipe, file, COPY_BYTES)
        for signature, unpacker in UNPACKERS.items():
            if re.match(signature, peek(file, 16)):
                packed, file = file, stack.enter_context(tempfile.TemporaryFile())
                _unpack(size_of(packed), unpacker(packed), file)
                break
        yield file


def _unpack(packed_size: int, stream: File, target: File) -> None:
    while True:
        try:
            chunk = stream.read(COPY_BYTES)
        except (OSError, EOFError, zlib.error, lzma.LZMAError, zstd.ZstdError) as error:
            raise ReadError(f"The packed file is damaged or cut short ({error})") from None
        if not chunk:
            return
        check_growth(target.tell() + len(chunk), packed_size, "bytes", "unpack it first")
        target.write(chunk)


def _detect_encoding(file: File) -> str:
    era = chardet.EncodingEra.MODERN_WEB
    found = chardet.detect(peek(file, JUDGED_BYTES), encoding_era=era, max_bytes=JUDGED_BYTES)
    encoding = "utf-8" if found["encoding"] in (None, "ascii") else str(found["encoding"])
    if not encoding.lower().startswith("utf"):
        note(f"Read the text as {encoding}; if any letters look wrong, pass --encoding")
    return encoding


def undecodable(place: str, encoding: str) -> ReadError:
    return ReadError(f"{place} is not {encoding} text: name the file's encoding with --encoding")


@contextlib.contextmanager
def as_utf8(file: File, encoding: str | None) -> Iterator[File]:
    """The file's text in UTF-8, with a line feed at the end of its lines."""
    encoding = encoding or _detect_encoding(file)
    start = peek(file, COPY_BYTES)
    try:
        text = io.TextIOWrapper(file, encoding)
    except LookupError:
        raise ReadError(f"--encoding {quoted(encoding)} is unknown: try utf-8 or cp1252") from None
    is_utf8 = codecs.lookup(encoding).name in ("utf-8", "utf-8-sig")
    if is_utf8 and (b"\n" in start or b"\r" not in start):
        yield text.detach()
        return
    with tempfile.TemporaryFile() as recoded:
        try:
            while chunk := text.read(COPY_BYTES):
                recoded.write(chunk.encode())
        except UnicodeError:
            raise undecodable("The file", encoding) from None
        finally:
            text.detach()
        yield recoded
