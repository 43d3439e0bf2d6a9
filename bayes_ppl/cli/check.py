"""bayes-ppl check: the verdict on a model file."""

import argparse
import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager, redirect_stdout
from pathlib import Path
from typing import TYPE_CHECKING, Any

from bayes_ppl.cli.model_file import load_model
from bayes_ppl.cli.output import print_json
from bayes_ppl.errors import InputError
from bayes_ppl.files import replacing
from bayes_ppl.tables import add_table_options, table_options

if TYPE_CHECKING:
    from xarray import DataTree

    from bayes_ppl.checking.result import CheckResult

EXIT_CODES = {"agree": 0, "disagree": 1, "inconclusive": 3}
PICTURE_SUFFIXES = (".png", ".svg", ".pdf", ".jpg", ".jpeg")
SAMPLER_OPTIONS = ("draws", "tune", "chains", "target_accept")
# By their first bytes, to name them in an error.
OTHER_TRACE_FORMATS = {
    b"CDF": "netCDF3, which has no groups (xarray.load_dataset reads it)",
    b"#": "CmdStan CSV (az.from_cmdstanpy(cmdstanpy.from_csv(files)) reads it)",
    b"lp__": "CmdStan CSV without its comments",
    b"PK": "a zip archive (unpack a zipped zarr store)",
    b"\x80": "a pickle",
}


def add_parser(subparsers: Any) -> None:
    parser = subparsers.add_parser(
        "check",
        help="compare a model's sampled posterior with its reference",
        description="Compare a model's sampled posterior with its reference.",
        epilog="Exit codes: 0 agree, 1 disagree, 2 bad input, 3 inconclusive.",
    )
    parser.add_argument("model", type=Path, metavar="MODEL.py", help="a Python file that defines `model`")
    parser.add_argument(
        "--data", type=Path, metavar="TABLE", help="replace the model's pm.Data by these columns"
    )
    parser.add_argument("--trace", type=Path, metavar="FIT.nc", help="check these draws instead of sampling")
    parser.add_argument("--var-names", nargs="+", metavar="NAME", help="compare only these, or all but ~NAME")
    parser.add_argument("--json", action="store_true", help="print JSON alone")
    parser.add_argument(
        "--plot", type=Path, metavar="OUT.png", help="save the reference densities over the histograms"
    )
    parser.add_argument("--report", type=Path, metavar="OUT.html", help="save a self-contained page")
    sampler = parser.add_argument_group("sampling")
    sampler.add_argument("--seed", "--random-seed", type=int, metavar="N", help="make the run reproducible")
    sampler.add_argument("--draws", type=int, metavar="N", help="draws in each chain (default 1000)")
    sampler.add_argument("--tune", type=int, metavar="N", help="warm-up steps in each chain")
    sampler.add_argument("--chains", type=int, metavar="N", help="number of chains (default 4)")
    sampler.add_argument("--target-accept", type=float, metavar="P", help="raise it against divergences")
    add_table_options(parser)


def run(args: argparse.Namespace) -> int:
    _validate(args)
    with _output_to_stderr():
        result = _check(args)
        if args.plot:
            with replacing(args.plot) as scratch:
                result.plot().savefig(scratch, dpi=130)
        if args.report:
            from bayes_ppl.report.page import write_report

            write_report(result, args.report, title=args.model.name)
    if args.json:
        print_json(_record(result))
    else:
        print(result)
    return EXIT_CODES[result.verdict]


def _validate(args: argparse.Namespace) -> None:
    """Find mistakes in the command before any time is spent on sampling."""
    files = [path for path in (args.model, args.data, args.trace) if path]
    for path in files:
        if not path.exists():
            raise InputError(f"{path} does not exist.")
    for path in filter(None, (args.plot, args.report)):
        if path.resolve() in [other.resolve() for other in files] or path.is_dir():
            raise InputError(f"Cannot write {path}: it is a folder, or another file of this command.")
        if not path.resolve().parent.is_dir():
            raise InputError(f"Cannot write {path}: the folder {path.parent} does not exist.")
        files.append(path)
    if args.plot and args.plot.suffix.lower() not in PICTURE_SUFFIXES:
        raise InputError(f"--plot must end in one of {', '.join(PICTURE_SUFFIXES)}, got {args.plot}.")
    for name, least in {"draws": 1, "chains": 1, "tune": 0, "seed": 0}.items():
        if (value := getattr(args, name)) is not None and value < least:
            raise InputError(f"--{name} must be at least {least}, got {value}.")
    if args.target_accept is not None and not 0 < args.target_accept < 1:
        raise InputError(f"--target-accept must lie between 0 and 1, got {args.target_accept}.")


def _check(args: argparse.Namespace) -> "CheckResult":
    # Pictures go to files, so no display is needed, and a model file's plt.show() must not block.
    os.environ["MPLBACKEND"] = "Agg"
    from bayes_ppl.tables import read_table

    data = read_table(args.data, **table_options(args)) if args.data else None
    if data is not None and not len(data):
        raise InputError(f"{args.data} has no rows, so only the prior would be checked.")
    trace = _read_trace(args.trace) if args.trace else None
    model = load_model(args.model)
    from bayes_ppl.checking.verdict import check

    options = {name: value for name in SAMPLER_OPTIONS if (value := getattr(args, name)) is not None}
    return check(model, trace, data=data, var_names=args.var_names, random_seed=args.seed, **options)


def _read_trace(path: Path) -> "DataTree":
    from xarray import load_datatree

    try:
        return load_datatree(path, engine="zarr" if path.is_dir() else "h5netcdf")
    except (OSError, ValueError, ImportError) as error:
        if path.is_dir():
            raise InputError(f"Cannot read the folder {path} as a zarr store: {error}") from error
        with path.open("rb") as file:
            start = file.read(4)
        found = [name for signature, name in OTHER_TRACE_FORMATS.items() if start.startswith(signature)]
        cause = f"it looks like {found[0]}" if found else "it is damaged or of another format"
        raise InputError(
            f"Cannot read {path} as netCDF4: {cause}. Save the draws with trace.to_netcdf(path) or "
            "trace.to_zarr(path)."
        ) from error


@contextmanager
def _output_to_stderr() -> Iterator[None]:
    """Keep standard output for the result, whether Python, C or a child process prints."""
    sys.stdout.flush()
    saved = os.dup(1)
    os.dup2(2, 1)
    try:
        with redirect_stdout(sys.stderr):
            yield
    finally:
        sys.stdout.flush()
        os.dup2(saved, 1)
        os.close(saved)


def _record(result: "CheckResult") -> dict[str, object]:
    posterior = result.posterior
    marginals = {} if posterior is None else {name: posterior[name] for name in result.draws}
    decided = ("verdict", "reason", "parameter", "statistic", "unseen_shift", "unseen_spread", "divergences")
    return {
        **{name: getattr(result, name) for name in decided},
        "method": result.method,
        "reference_error": None if posterior is None else posterior.error,
        "remedies": result.remedies,
        "left_out": dict(result.left_out),
        "exact": {
            name: {"family": type(marginal).__name__, **marginal.params}
            for name, marginal in marginals.items()
            if marginal.params
        },
        "table": result.summary().rename_axis("parameter").reset_index().to_dict("records"),
    }
