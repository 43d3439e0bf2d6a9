"""Progress bars, shown only where a person is watching."""

from collections.abc import Iterable

from rich.console import Console
from rich.progress import track


def is_watched() -> bool:
    """Whether standard error is a terminal or a notebook."""
    console = Console(stderr=True)
    return console.is_terminal or console.is_jupyter


def with_progress[T](steps: Iterable[T], description: str, total: int | None = None) -> Iterable[T]:
    """Iterate over ``steps`` behind a bar that disappears at the end."""
    if not is_watched():
        return steps
    return track(steps, description, total=total, console=Console(stderr=True), transient=True)
