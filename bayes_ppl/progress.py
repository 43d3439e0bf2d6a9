"""Progress bars, shown only where a person is watching."""

from collections.abc import Iterable

from rich.console import Console
from tqdm import tqdm


def is_watched() -> bool:
    """Whether standard error is a terminal or a notebook."""
    console = Console(stderr=True)
    return console.is_terminal or console.is_jupyter


def with_progress[T](steps: Iterable[T], description: str, total: int | None = None) -> Iterable[T]:
    """Iterate over ``steps``, behind a bar that appears after a second and disappears at the end."""
    # tqdm's text bar works in a notebook as it is; rich's needs ipywidgets.
    return tqdm(steps, description, total, leave=False, delay=1) if is_watched() else steps
