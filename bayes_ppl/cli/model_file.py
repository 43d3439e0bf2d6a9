"""Running a user's MODEL.py."""

import runpy
import sys
import traceback
from contextlib import chdir
from pathlib import Path
from typing import TYPE_CHECKING

from bayes_ppl.errors import InputError

if TYPE_CHECKING:
    import pymc as pm


def load_model(path: Path) -> "pm.Model":
    """Run the file, without its ``__main__`` block, and return its ``model``."""
    script = str(path.resolve())
    arguments, sys.argv = sys.argv, [script]
    # As under `python MODEL.py`, modules beside the file can be imported.
    sys.path.insert(0, str(Path(script).parent))
    try:
        # Our own paths may be relative, so any change of folder by the file is undone.
        with chdir("."):
            names = runpy.run_path(script, run_name="__model__")
    except (Exception, SystemExit) as error:
        lines = [
            frame.lineno for frame in traceback.extract_tb(error.__traceback__) if frame.filename == script
        ]
        where = f", line {lines[-1]}" if lines else ""
        raise InputError(f"{path}{where}: {type(error).__name__}: {error}") from error
    finally:
        sys.argv = arguments
    import pymc as pm

    from bayes_ppl.model.bambi import is_bambi

    if isinstance(names.get("model"), pm.Model) or is_bambi(names.get("model")):
        return names["model"]
    if "model" in names:
        raise InputError(
            f"In {path}, `model` is a {type(names['model']).__name__}, not a pm.Model or a bambi.Model."
        )
    others = [name for name, value in names.items() if isinstance(value, pm.Model)]
    hint = f"Add `model = {others[0]}`." if others else "Write `with pm.Model() as model:` at its top level."
    raise InputError(f"{path} does not define `model`. {hint}")
