"""Turning a file's bytes into text."""

import codecs
import gzip
import zlib
from pathlib import Path

import webencodings

from bayes_ppl.errors import InputError
from bayes_ppl.files import PathLike

_ADVICE = (
    "Name its encoding with --encoding (encoding= in Python): "
    "cp949 for Korean Windows and Excel, cp1252 for Western European."
)


def read_text(path: PathLike, encoding: str | None = None) -> str:
    """The text of a file (gzipped if named .gz): as its byte-order mark says, else ``encoding`` or UTF-8."""
    name = encoding or "UTF-8"
    content = _read_bytes(Path(path))
    try:
        text, _ = webencodings.decode(content, webencodings.Encoding(name, codecs.lookup(name)), "strict")
    except LookupError:
        raise InputError(f"Unknown encoding {name!r}. {_ADVICE}") from None
    except UnicodeError:
        raise InputError(f"{path} is not text in the {name} encoding. {_ADVICE}") from None
    if "\0" in text:
        raise InputError(f"{path} is not {name} text: it is binary, or needs --encoding utf-16-le.")
    return text


def _read_bytes(path: Path) -> bytes:
    content = path.read_bytes()
    try:
        return gzip.decompress(content) if path.suffix.lower() == ".gz" else content
    except (gzip.BadGzipFile, EOFError, zlib.error) as error:
        raise InputError(f"{path} is not a whole gzip file: {error}.") from error
