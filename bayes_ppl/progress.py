"""Progress bars, shown only where a person is watching."""

from collections.abc import Iterable

from rich.console import Console
from tqdm import tqdm


def in_notebook() -> bool:
    """Whether output goes to a notebook."""
    return Console().is_jupyter


def is_watched() -> bool:
    """Whether standard error is a terminal or a notebook."""
    return Console(stderr=True).is_terminal or in_notebook()


def with_progress[T](steps: Iterable[T], description: str, total: int | None = None) -> Iterable[T]:
    """Iterate over ``steps``, behind a bar that appears after a second and disappears at the end."""
    # tqdm's text bar works in a notebook as it is; rich's needs ipywidgets.
    return tqdm(steps, description, total, leave=False, delay=1) if is_watched() else steps
