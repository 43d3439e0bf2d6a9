"""A cursor over the text of a BIF or NET file, and the quoted strings that both share."""

import re

from bayes_ppl.networks.formats.declarations import LineError

# Quantifiers in these grammars are possessive, so that a damaged file is refused in linear time.
QUOTED = r'"(?:[^"\\\n]++|\\.)*+"'

_QUOTED = re.compile(QUOTED)
_BLANKS = re.compile(r"\s*")
_UNESCAPES = {r"\\": "\\", r"\"": '"', r"\n": "\n", r"\r": "\r"}


class Scanner:
    """Reads a text from left to right, one pattern at a time, and knows its line."""

    def __init__(self, text: str) -> None:
        self._text = text
        self._position = 0
        self._counted = 0
        self._line = 1
        self._advance(0)

    @property
    def line(self) -> int:
        """The line of what comes next."""
        self._line += self._text.count("\n", self._counted, self._position)
        self._counted = self._position
        return self._line

    def at_end(self) -> bool:
        return self._position == len(self._text)

    def take(self, pattern: re.Pattern[str]) -> re.Match[str] | None:
        """Step over the pattern and the blanks after it, if it comes next."""
        match = pattern.match(self._text, self._position)
        if match:
            self._advance(match.end())
        return match

    def take_all(self, pattern: re.Pattern[str]) -> list[re.Match[str]]:
        """Step over as many repeats as come next, of a pattern that takes the blanks after it."""
        matches = []
        while match := pattern.match(self._text, self._position):
            matches.append(match)
            self._position = match.end()
        return matches

    def expect(self, pattern: re.Pattern[str], wanted: str) -> re.Match[str]:
        """Step over the pattern, or fail with a description of it."""
        match = self.take(pattern)
        if match is None:
            raise self.unexpected(wanted)
        return match

    def unexpected(self, wanted: str) -> LineError:
        ahead = self._text[self._position : self._position + 50].partition("\n")[0].strip()
        found = repr(ahead) if ahead else "the end of the file"
        return LineError(self.line, f"Expected {wanted}, found {found}.")

    def _advance(self, position: int) -> None:
        blanks = _BLANKS.match(self._text, position)
        self._position = blanks.end() if blanks else position


def without_comments(text: str, comment: str) -> str:
    """Blank out what matches ``comment`` outside quotes, keeping the line numbers."""

    def blank(match: re.Match[str]) -> str:
        found = match.group()
        return found if found.startswith('"') else " " + "\n" * found.count("\n")

    return re.sub(rf'"(?:[^"\\\n]++|\\.)*+"?|{comment}', blank, text)


def unquote(word: str) -> str:
    """The text of a quoted string; any other word as it is."""
    if not _QUOTED.fullmatch(word):
        return word
    return re.sub(r"\\.", lambda escape: _UNESCAPES.get(escape.group(), escape.group()), word[1:-1])
