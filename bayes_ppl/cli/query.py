"""bayes-ppl query: the distribution of one variable of a network file."""

import argparse
import sys
from pathlib import Path
from typing import TYPE_CHECKING, Any

from bayes_ppl.cli.output import print_json
from bayes_ppl.errors import InputError, abridged, unknown_name
from bayes_ppl.tables import add_table_options, table_options

if TYPE_CHECKING:
    import pandas as pd

    from bayes_ppl.networks.network import BayesianNetwork
    from bayes_ppl.networks.nodes import Nodes

type _Settings = dict[str, str]


def add_parser(subparsers: Any) -> None:
    """Declare the command."""
    parser = subparsers.add_parser(
        "query",
        help="query a Bayesian network file",
        description="Print the probability of each state of a variable, for one case or a table of them.",
    )
    parser.add_argument("network", help="a BIF, XMLBIF, NET or XDSL file, gzipped or not, or a saved .nc")
    parser.add_argument("target", help="the variable to ask about")
    pairs = {"nargs": "+", "action": "extend", "default": [], "metavar": "NAME=STATE"}
    parser.add_argument("--given", help="observed states", **pairs)
    parser.add_argument("--do", help="states set by intervention", **pairs)
    parser.add_argument("--cases", metavar="TABLE", help="a case in each row; an empty cell is unobserved")
    parser.add_argument("--json", action="store_true", help="print {state: probability}, or a list of them")
    parser.add_argument(
        "--engine",
        choices=("plan", "pgmpy"),
        default="plan",
        help="who answers: our own elimination (the default), or pgmpy, which takes seconds to load",
    )
    add_table_options(parser)


def run(args: argparse.Namespace) -> int:
    """Print the answer."""
    from bayes_ppl.networks.discovery.equivalence import warn_if_undecided
    from bayes_ppl.networks.nodes import find_node

    nodes, undecided = _read(args)
    target = find_node(nodes, args.target)
    given, do = _settings(nodes, "--given", args.given), _settings(nodes, "--do", args.do)
    warn_if_undecided(undecided, do)
    if args.cases is not None:
        _print_cases(_network(nodes), target.name, given, do, args)
        return 0
    probabilities = _quick_answer(nodes, target.name, given, do) if args.engine == "plan" else None
    if probabilities is None:
        probabilities = _network(nodes).query(target.name, given, do=do, engine=args.engine).tolist()
    answer = dict(zip(map(str, target.states), probabilities, strict=True))
    if args.json:
        print_json(answer)
    else:
        _print_answer(target.name, given, do, answer)
    return 0


def _read(args: argparse.Namespace) -> tuple["Nodes", list[tuple[str, str]]]:
    """The nodes, and the undecided edges if an intervention needs them. The full reader is slow to import."""
    from bayes_ppl.networks.formats.files import read_contents

    if Path(args.network).suffix.lower() != ".nc":
        nodes, extras = read_contents(args.network, encoding=args.encoding)
        if not (args.do and any("undecided" in values for values in (extras or {}).values())):
            return nodes, []
    from bayes_ppl.networks.network import BayesianNetwork

    network = BayesianNetwork.read(args.network, encoding=args.encoding)
    return network.nodes, network.undecided_edges


def _network(nodes: "Nodes") -> "BayesianNetwork":
    from bayes_ppl.networks.network import BayesianNetwork

    return BayesianNetwork.from_nodes(nodes.values())


def _settings(nodes: "Nodes", option: str, pairs: list[str]) -> _Settings:
    settings: _Settings = {}
    for pair in pairs:
        name, state = _split(nodes, option, pair)
        if settings.setdefault(name, state) != state:
            raise InputError(f"{option} sets {name!r} to both {settings[name]!r} and {state!r}.")
    return settings


def _split(nodes: "Nodes", option: str, pair: str) -> tuple[str, str]:
    """Split at the first equals sign that follows a variable's name, since states such as >=7.5 hold one."""
    splits = [(pair[:place], pair[place + 1 :]) for place, letter in enumerate(pair) if letter == "="]
    splits = [(name, state) for name, state in splits if state.strip()]
    if not splits:
        raise InputError(f"{option} takes NAME=STATE, got {pair!r}.")
    for name, state in [*splits, *((name.strip(), state.strip()) for name, state in splits)]:
        if name in nodes:
            return name, state
    raise unknown_name("variable", splits[0][0], nodes)


def _quick_answer(nodes: "Nodes", target: str, given: _Settings, do: _Settings) -> list[float] | None:
    """Answer a plain question with NumPy alone, as loading pandas and Numba takes far longer than that.

    Returns None for whatever needs the full network: other spellings, large tables and all errors.
    """
    from bayes_ppl.networks.arc_reversal import reversed_ancestors
    from bayes_ppl.networks.nodes import intervened

    fixed = given | do
    if len({target, *fixed}) < 1 + len(given) + len(do):
        return None
    if any(state not in nodes[name].states for name, state in fixed.items()):
        return None
    observed = {name: nodes[name].states.index(state) for name, state in fixed.items()}
    cut = intervened(nodes, [(name, observed[name]) for name in do])
    try:
        return list(reversed_ancestors(cut, observed, [target])[0].table)
    except InputError:
        return None


def _print_answer(target: str, given: _Settings, do: _Settings, answer: dict[str, float]) -> None:
    from rich.cells import cell_len

    conditions = [f"{name}={state}" for name, state in given.items()]
    conditions += [f"do({name}={state})" for name, state in do.items()]
    print(f"P({target} | {', '.join(conditions)})" if conditions else f"P({target})")
    width = max(map(cell_len, answer))
    for state, probability in answer.items():
        print(f"{state}{' ' * (width - cell_len(state))}  {probability:.6g}")


def _print_cases(
    network: "BayesianNetwork", target: str, given: _Settings, do: _Settings, args: argparse.Namespace
) -> None:
    from bayes_ppl.networks.coding import encode, match_columns
    from bayes_ppl.tables import format_table, read_table

    table = read_table(args.cases, keep_empty_rows=True, **table_options(args))
    columns = match_columns(network.nodes, table)
    if not columns:
        raise InputError(f"None of the columns of {args.cases} is a variable of the network: {list(table)}.")
    for name in given:
        if name in columns or name == target:
            raise InputError(f"--given {name!r} clashes with the target or a column of {args.cases}.")
    network.log_evidence(given, do=do)  # A fault in the options is named as such, not as one in every row.
    answers = network.predict_proba(table.assign(**given), target, do=do).rename(columns=str)
    columns.pop(target, None)
    if args.engine == "pgmpy":  # The plan still goes first, since its errors name the row.
        states = {name: (*network.nodes[name].states, None) for name in columns}
        for row, codes in enumerate(encode(network.nodes, table, columns).T):
            case = {name: states[name][code] for name, code in zip(columns, codes, strict=True)} | given
            answers.iloc[row] = network.query(target, case, do=do).to_numpy()
    _note_what_is_unused(table, set(columns.values()))
    if args.json:
        print_json(answers.to_dict("records"))
    else:
        rows = answers.rename(columns=lambda state: f"{target}={state}").reset_index(names="row")
        print(format_table(rows, index=False, digits=6))


def _note_what_is_unused(table: "pd.DataFrame", evidence_columns: set) -> None:

    notes = {
        "columns not used as evidence": [column for column in table if column not in evidence_columns],
        "empty rows, answered with nothing observed": table.index[table.isna().all(axis=1)].tolist(),
    }
    for note, items in notes.items():
        if items:
            print(f"bayes-ppl: {note}: {abridged(items)}", file=sys.stderr)
