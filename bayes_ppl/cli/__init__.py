"""The bayes-ppl command."""

import argparse
import atexit
import gc
import io
import os
import sys
import traceback
import warnings
from collections.abc import Sequence

from bayes_ppl.cli import check, learn, query, rank
from bayes_ppl.errors import BayesPPLError

BAD_INPUT = 2
INTERRUPTED = 130
BROKEN_PIPE = 141


def main(argv: Sequence[str] | None = None) -> int:
    """Run one command and return its exit code."""
    args = _parser().parse_args(argv)
    if argv is None:
        # The process is ours. Collecting among PyMC's many objects would take a quarter of a short run.
        gc.set_threshold(1_000_000)
        atexit.register(gc.freeze)
    if isinstance(sys.stdout, io.TextIOWrapper):
        # A terminal that cannot show a label should still get the answer.
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        with warnings.catch_warnings():
            warnings.showwarning = _warn
            code: int = args.run(args)
        sys.stdout.flush()
    except BrokenPipeError:
        # The reader (head, say) has left; Python would fail again when it flushes at exit.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return BROKEN_PIPE
    except (BayesPPLError, OSError) as error:
        return _fail(str(error))
    except KeyboardInterrupt:
        return INTERRUPTED
    except Exception as error:
        # Left alone, Python would exit with 1, which scripts read as "disagree".
        if os.environ.get("BAYES_PPL_TRACEBACK"):
            traceback.print_exc()
        return _fail(f"{type(error).__name__}: {error} (BAYES_PPL_TRACEBACK=1 shows where)")
    return code


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="bayes-ppl", description="Exact and sampled posteriors, rankings and network queries."
    )
    subparsers = parser.add_subparsers(title="commands", dest="command", required=True)
    for name, command in {"check": check, "rank": rank, "query": query, "learn": learn}.items():
        command.add_parser(subparsers)
        subparsers.choices[name].set_defaults(run=command.run)
    return parser


def _warn(message: object, *_: object, **__: object) -> None:
    print(f"bayes-ppl: warning: {message}", file=sys.stderr)


def _fail(message: str) -> int:
    print(f"bayes-ppl: error: {message}", file=sys.stderr)
    return BAD_INPUT
