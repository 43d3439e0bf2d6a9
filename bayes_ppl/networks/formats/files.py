"""Reading a network file in whichever format it has, and writing one in the format that its name asks for."""

import gzip
import io
import re
import zlib
from functools import partial
from itertools import islice
from pathlib import Path

from bayes_ppl.errors import InputError
from bayes_ppl.files import PathLike, replacing
from bayes_ppl.networks.formats.bif import parse_bif
from bayes_ppl.networks.formats.bif_writer import bif_lines
from bayes_ppl.networks.formats.declarations import Declarations, LineError
from bayes_ppl.networks.formats.hugin import parse_hugin
from bayes_ppl.networks.formats.xdsl import parse_xdsl
from bayes_ppl.networks.formats.xml_tree import parse_xml
from bayes_ppl.networks.formats.xmlbif import parse_xmlbif, xmlbif_lines
from bayes_ppl.networks.nodes import Node, Nodes
from bayes_ppl.tables.text import decode_text

#: The most bytes that a file may hold once unpacked, and the most that its tables may take in memory.
SIZE_LIMIT = 128 * 2**20

_CHUNK = 2**18
_GZIP_START = b"\x1f\x8b"
_XML_START = re.compile(rb"(?:\xef\xbb\xbf|\xff\xfe|\xfe\xff)?[\s\0]*<")
_HUGIN_START = re.compile(r"\s*(?:%|(?:net|class|node|discrete|continuous|potential)\b)")
_XML_PARSERS = {"bif": parse_xmlbif, "smile": parse_xdsl}
_WRITERS = {".bif": bif_lines, ".xmlbif": xmlbif_lines, ".bifxml": xmlbif_lines, ".xml": xmlbif_lines}


def read_nodes(
    path: PathLike, *, encoding: str | None = None, size_limit: int = SIZE_LIMIT
) -> dict[str, Node]:
    """Read a BIF, XMLBIF, NET or XDSL file, gzipped or not, into validated nodes.

    The format is told by the content. ``encoding`` defaults to UTF-8, or to what an XML file declares.
    """
    try:
        return parse_nodes(_unpacked(Path(path), size_limit), encoding, size_limit)
    except InputError as error:
        raise InputError(f"{path}: {error}") from None


def parse_nodes(content: bytes, encoding: str | None = None, size_limit: int = SIZE_LIMIT) -> dict[str, Node]:
    """Parse the content of a network file."""
    declared = Declarations(size_limit)
    if _XML_START.match(content):
        # pyAgrum 1.17 to 2.2 writes this comment with too few hyphens.
        content = re.sub(rb"<!- OUTCOME are not used in pyAgrum[^>]*>", b"", content)
        root = parse_xml(content if encoding is None else _decoded(content, encoding))
        if root.tag not in _XML_PARSERS:
            raise LineError(root.line, f"Expected <BIF> (XMLBIF) or <smile> (XDSL), found <{root.tag}>.")
        _XML_PARSERS[root.tag](root, declared)
    else:
        text = _decoded(content, encoding)
        (parse_hugin if _HUGIN_START.match(text) else parse_bif)(text, declared)
    return declared.nodes()


def write_nodes(nodes: Nodes, path: PathLike) -> None:
    """Write BIF or XMLBIF, as the name ends; ``.gz`` after that compresses the file."""
    name = Path(path).name.lower()
    lines = _WRITERS.get(Path(name.removesuffix(".gz")).suffix)
    if lines is None:
        raise InputError(f"Cannot write {path}: the name must end in {', '.join(_WRITERS)}, or that and .gz.")
    opener = gzip.open if name.endswith(".gz") else open
    with replacing(path) as scratch, opener(scratch, "wt", encoding="utf-8", newline="\n") as file:
        try:
            file.writelines(f"{line}\n" for line in lines(nodes))
        except UnicodeEncodeError as error:
            raise InputError(f"Cannot write {path}: {error.object.strip()!r} is not valid Unicode.") from None


def _unpacked(path: Path, size_limit: int) -> bytes:
    too_large = InputError(f"The file holds more than size_limit={size_limit:,} bytes.")
    if path.stat().st_size > size_limit:
        raise too_large
    with path.open("rb") as file:
        # A pipe has no size to ask for, so the read is bounded too.
        content = b"".join(islice(iter(partial(file.read, _CHUNK), b""), size_limit // _CHUNK + 1))
    if len(content) > size_limit:
        raise too_large
    if not content.startswith(_GZIP_START):
        return content
    try:
        with gzip.open(io.BytesIO(content)) as unpacking:
            # Seeking unpacks without keeping anything, which measures the content in little memory.
            if unpacking.seek(size_limit + 1) > size_limit:
                raise too_large
        return gzip.decompress(content)
    except (gzip.BadGzipFile, EOFError, zlib.error) as error:
        raise InputError(f"The gzip file is damaged: {error}.") from None


def _decoded(content: bytes, encoding: str | None) -> str:
    text = decode_text(content, "The file", encoding)
    return text.replace("\r\n", "\n").replace("\r", "\n") if "\r" in text else text
