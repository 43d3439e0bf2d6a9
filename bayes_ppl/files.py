"""Writing a file so that a failure never leaves half of one."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from shutil import copymode
from tempfile import TemporaryDirectory

from bayes_ppl.errors import InputError

type PathLike = str | os.PathLike[str]


@contextmanager
def replacing(path: PathLike) -> Iterator[Path]:
    """Yield a scratch path of the same name, and move it onto ``path`` if the block succeeds."""
    target = Path(path).resolve()
    if not target.parent.is_dir():
        raise InputError(f"Cannot write {path}: the folder {target.parent} does not exist.")
    with TemporaryDirectory(dir=target.parent, prefix=".bayes_ppl-") as folder:
        scratch = Path(folder, Path(path).name)
        yield scratch
        if target.exists():
            copymode(target, scratch)
        scratch.replace(target)
