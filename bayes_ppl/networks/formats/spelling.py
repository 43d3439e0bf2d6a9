"""Spelling names and states so that other programs can read them."""

import re
import unicodedata
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import chain, count

_INTERVAL = re.compile(r"[(\[](\S+), (\S+)[)\]]")
_SYMBOLS = {"<=": "le", ">=": "ge", "≤": "le", "≥": "ge", "<": "lt", ">": "gt", "+": "plus", "%": "percent"}
_SYMBOL = re.compile("|".join(map(re.escape, _SYMBOLS)))
_MINUS = re.compile(r"(?<![\w.])-(?=[\d.]|inf)")


@dataclass(frozen=True)
class Spelling:
    """The words that every reader of one format takes, as a regular expression."""

    pattern: str
    #: Whether some reader takes "a" and "A" for the same word.
    ignores_case: bool = False

    def words(self, values: Sequence[object]) -> list[str]:
        """A distinct word for each value: its own text where that is allowed, else a near one."""
        allowed, key = re.compile(self.pattern).fullmatch, str.casefold if self.ignores_case else str
        words = list(map(str, values))
        taken, respelled = set(), []
        for index, word in enumerate(words):
            if allowed(word) and key(word) not in taken:
                taken.add(key(word))
            else:
                respelled.append(index)
        for index in respelled:
            word = _identifier(words[index])
            # These get past a keyword, a digit in front, and a keyword inside the word.
            word = next(filter(allowed, (word, f"{word}_", f"x{word}", word.upper(), f"x{word.upper()}")))
            numbered = chain([word], (f"{word}_{number}" for number in count(2)))
            words[index] = next(w for w in numbered if allowed(w) and key(w) not in taken)
            taken.add(key(words[index]))
        return words


#: Any text that XML can hold, with single blanks between words: pyAgrum merges and trims blanks.
XML_TEXT = Spelling(r"(?!.*[\x00-\x1f\ud800-\udfff\ufffe\uffff])\S+(?: \S+)*")


def _identifier(text: str) -> str:
    """ASCII letters, digits and underscores that recall the text: ``<7.5`` gives ``lt_7_5``."""
    if interval := _INTERVAL.fullmatch(text):
        text = f"from {interval[1]} to {interval[2]}"
    text = _MINUS.sub(" minus ", _SYMBOL.sub(lambda symbol: f" {_SYMBOLS[symbol[0]]} ", text))
    return "_".join(re.findall(r"[A-Za-z0-9]+", "".join(map(_in_ascii, text)))) or "x"


def _in_ascii(letter: str) -> str:
    """A letter without its accent, a Korean syllable as Unicode spells it, or else the code point."""
    if (plain := unicodedata.normalize("NFKD", letter)[0]).isascii() or not letter.isalnum():
        return plain
    _, is_korean, sound = unicodedata.name(letter, "").partition("HANGUL SYLLABLE ")
    return sound.lower() if is_korean else f"u{ord(letter):04x}"
