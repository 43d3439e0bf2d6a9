"""Turning a file's bytes into text."""

import codecs
import gzip
import zlib
from pathlib import Path

import webencodings

from bayes_ppl.errors import InputError
from bayes_ppl.files import PathLike

SIZE_LIMIT = 2**30

_ADVICE = (
    "Name its encoding with --encoding (encoding= in Python): "
    "cp949 for Korean Windows and Excel, cp1252 for Western European."
)


def read_text(path: PathLike, encoding: str | None = None) -> str:
    """The text of a file, which is gzipped if it is named .gz."""
    content = _unzip(path) if Path(path).suffix.lower() == ".gz" else _read_plain(path)
    return decode_text(content, path, encoding)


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


def _read_plain(path: PathLike) -> bytes:
    check_size(path, Path(path).stat().st_size)
    return Path(path).read_bytes()


def _unzip(path: PathLike) -> bytes:
    try:
        with gzip.open(path) as file:
            check_size(path, file.seek(SIZE_LIMIT + 1))  # Seeking unpacks without keeping anything.
            file.seek(0)
            return file.read()
    except (gzip.BadGzipFile, EOFError, zlib.error) as error:
        raise InputError(f"{path} is not a whole gzip file: {error}.") from error


def check_size(path: PathLike, size: int) -> None:
    """Refuse a file that is too large to hold as text, once unpacked."""
    if size > SIZE_LIMIT:
        raise InputError(
            f"{path} holds more than {SIZE_LIMIT / 2**30:g} GiB of text. Pass it in chunks from Python."
        )
