"""Turning a file's bytes into text."""

import codecs
import gzip
import io
import zlib
from functools import partial
from itertools import islice
from pathlib import Path

import webencodings

from bayes_ppl.errors import InputError
from bayes_ppl.files import PathLike

SIZE_LIMIT = 2**30  # Bytes, unpacked.

_READ_SIZE = 2**20
_GZIP_MAGIC = b"\x1f\x8b"
_ADVICE = (
    "Name its encoding with --encoding (encoding= in Python): "
    "cp949 for Korean Windows and Excel, cp1252 for Western European."
)


def read_text(path: PathLike, encoding: str | None = None) -> str:
    """The text of a file, which may be gzipped."""
    return decode_text(read_bytes(path, SIZE_LIMIT, too_large_error(path)), path, encoding)


def decode_text(content: bytes, source: object, encoding: str | None = None) -> str:
    """Decode as a byte-order mark says, else as ``encoding`` or UTF-8. Nothing is guessed or replaced."""
    name = encoding or "UTF-8"
    try:
        text, _ = webencodings.decode(content, webencodings.Encoding(name, codecs.lookup(name)), "strict")
    except LookupError:
        raise InputError(f"Unknown encoding {name!r}. {_ADVICE}") from None
    except UnicodeError:
        raise InputError(f"{source} is not text in the {name} encoding. {_ADVICE}") from None
    if "\0" in text:
        raise InputError(f"{source} is not {name} text: it is binary, or needs --encoding utf-16-le.")
    return text


def read_bytes(path: PathLike, size_limit: int, too_large: InputError) -> bytes:
    """A file's content, unpacked if it is gzipped. Past ``size_limit`` bytes, ``too_large`` is raised."""
    if Path(path).stat().st_size > size_limit:
        raise too_large
    with Path(path).open("rb") as file:
        # A pipe has no size to ask for, so the read is bounded too.
        content = b"".join(islice(iter(partial(file.read, _READ_SIZE), b""), size_limit // _READ_SIZE + 1))
    if len(content) > size_limit:
        raise too_large
    if not content.startswith(_GZIP_MAGIC):
        return content
    try:
        with gzip.open(io.BytesIO(content)) as unpacking:
            # Seeking unpacks without keeping anything, which measures the content in little memory.
            if unpacking.seek(size_limit + 1) > size_limit:
                raise too_large
        return gzip.decompress(content)
    except (gzip.BadGzipFile, EOFError, zlib.error) as error:
        raise InputError(f"{path} is not a whole gzip file: {error}.") from error


def too_large_error(path: PathLike) -> InputError:
    """The error for a table past ``SIZE_LIMIT``."""
    return InputError(
        f"{path} holds more than {SIZE_LIMIT / 2**30:g} GiB of text. Pass it in chunks from Python."
    )
