"""The Python examples of the README and the manual run, and give the values that their comments show."""

import ast
import contextlib
import io
import re
from itertools import takewhile
from pathlib import Path

import matplotlib.pyplot as plt
import pytest

ROOT = Path(__file__).resolve().parents[1]
BLOCK = re.compile(r"^```python\n(.*?)^```$", re.MULTILINE | re.DOTALL)
LINK = re.compile(r"\]\(([^)#:\s]+)(?:#[^)]*)?\)")
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
WITH_EXAMPLES = [page for page in PAGES if BLOCK.search(page.read_text("utf-8"))]


# A comment shows a value if it holds a decimal number or does not start as a phrase does.
SHOWS_A_VALUE = re.compile(r"^[^a-zA-Z]|^(True|False|\w+\()|\d\.\d")
TOKEN = re.compile(r"-?\d[\d,]*\d(?:\.\d+)?(?:e[-+]?\d+)?|-?\d(?:\.\d+)?(?:e[-+]?\d+)?|[^\W\d]\w*")


def matches(shown, found):
    """Words must be equal, and numbers equal to the digits shown."""
    try:
        mantissa, _, exponent = shown.partition("e")
        last_digit = 10.0 ** (int(exponent or 0) - len(mantissa.partition(".")[2]))
        return abs(float(shown.replace(",", "")) - float(found.replace(",", ""))) <= 0.51 * last_digit
    except ValueError:
        return shown == found


def is_shown_in(comment, output):
    """Whether the comment's words and numbers all come in the output, in order."""
    found = iter(TOKEN.findall(output))
    return all(any(matches(shown, token) for token in found) for shown in TOKEN.findall(comment))


def run(statement, page, namespace):
    """What a prompt would display for a statement."""
    with contextlib.redirect_stdout(io.StringIO()) as output:
        exec(compile(ast.Interactive([statement]), str(page), "single"), namespace)
    return output.getvalue()


@pytest.mark.parametrize("page", WITH_EXAMPLES, ids=lambda page: page.name)
def test_examples_give_what_they_show(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    text = page.read_text("utf-8")
    lines, namespace, wrong = text.splitlines(), {"__name__": "__main__"}, []
    for block in BLOCK.finditer(text):
        # Leading newlines make a traceback give the line of the page.
        for statement in ast.parse("\n" * text.count("\n", 0, block.start(1)) + block[1]).body:
            output = run(statement, page, namespace)
            beside = lines[statement.end_lineno - 1].encode()[statement.end_col_offset :].decode()
            below = list(takewhile(lambda line: line.startswith("#"), lines[statement.end_lineno :]))
            if lines[statement.end_lineno + len(below)] not in ("", "```"):  # They introduce the next line.
                below = []
            comment = " ".join(line.strip(" #") for line in (beside, *below)).strip()
            if output and SHOWS_A_VALUE.search(comment) and not is_shown_in(comment, output):
                wrong.append(f"line {statement.end_lineno} shows {comment!r}, but gives {output!r}")
        plt.close("all")
    assert not wrong, "\n".join(wrong)


def test_the_readme_prints_the_table_that_it_shows():
    """The draws of a seed differ between machines, so sampled figures need only be near."""
    text = (ROOT / "README.md").read_text("utf-8")
    example = BLOCK.search(text)
    shown = text[example.end() :].split("```")[1].strip("\n").splitlines()
    with contextlib.redirect_stdout(io.StringIO()) as output:
        exec(example[1], {})
    plt.close("all")
    printed = output.getvalue().splitlines()
    for ours, theirs in zip(shown[2:4], printed[2:4], strict=True):
        figures = [[float(word) for word in line.split()[-10:-1]] for line in (ours, theirs)]
        assert figures[0][0:6:2] == pytest.approx(figures[1][0:6:2], abs=5.1e-4)
        assert figures[0][1:6:2] == pytest.approx(figures[1][1:6:2], rel=0.1)
        assert ours.split()[:3] + ours.split()[-1:] == theirs.split()[:3] + theirs.split()[-1:]
    assert " ".join(shown[:2] + shown[4:9]).split() == " ".join(printed[:2] + printed[4:9]).split()


def test_a_wrong_value_is_noticed():
    assert is_shown_in("on 0.430, 'off'", "on 0.42976\noff 0.57024")
    assert not is_shown_in("on 0.431", "on 0.42976") and not is_shown_in("'agree'", "'disagree'")


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_to_files(page):
    prose = re.sub(r"```.*?```|`[^`]*`", "", page.read_text("utf-8"), flags=re.DOTALL)
    assert [target for target in LINK.findall(prose) if not (page.parent / target).exists()] == []
