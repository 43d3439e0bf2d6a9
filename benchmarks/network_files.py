"""Reading and writing network files, d-separation and the query command, against pgmpy and pyAgrum."""

import gzip
import sys
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

import networkx as nx
import numpy as np
import pyagrum as gum
from pgmpy.readwrite import BIFReader

import bayes_ppl as bp
from benchmarks.timing import SHARED, process_seconds, seconds, show

NETWORKS = ("asia", "alarm", "hepar2", "link", "munin", "pathfinder", "diabetes")
REPEATS = {"pyAgrum": 3, "pgmpy": 1}
PEER_COMMANDS = {
    "pyAgrum": "import sys, pyagrum as gum; path, target, name, state = sys.argv[1:];"
    "print(gum.getPosterior(gum.loadBN(path), target=target, evs={name: state}))",
    "pgmpy": "import sys; from pgmpy.readwrite import BIFReader;"
    "from pgmpy.inference import VariableElimination; path, target, name, state = sys.argv[1:];"
    "print(VariableElimination(BIFReader(path).get_model()).query([target], {name: state}))",
}


def compare(label, ours, **peers):
    return {"job": label, "ms": 1e3 * ours} | {f"x {name}": time / ours for name, time in peers.items()}


def read_bif(path):
    return compare(
        f"{path.stem} ({path.stat().st_size / 1e6:.2f} MB)",
        seconds(lambda: bp.BayesianNetwork.read(path)),
        pyAgrum=seconds(lambda: gum.loadBN(str(path))),
        pgmpy=seconds(lambda: BIFReader(path).get_model(), repeats=1),
    )


def other_formats(path):
    ours, theirs = bp.BayesianNetwork.read(path), gum.loadBN(str(path))
    for suffix in ("bifxml", "net", "xdsl"):
        copy = str(path.with_name(f"copy.{suffix}"))
        gum.saveBN(theirs, copy)
        read = seconds(partial(bp.BayesianNetwork.read, copy))
        yield compare(f"read {suffix}", read, pyAgrum=seconds(partial(gum.loadBN, copy)))
    for suffix in ("bif", "bifxml", "net", "xdsl"):
        copy = str(path.with_name(f"copy.{suffix}"))
        write = seconds(partial(ours.write, copy))
        yield compare(f"write {suffix}", write, pyAgrum=seconds(partial(gum.saveBN, theirs, copy)))


def d_separation(path):
    ours, theirs = bp.BayesianNetwork.read(path), gum.loadBN(str(path))
    graph = nx.DiGraph({name: node.parents for name, node in ours.nodes.items()}).reverse()
    rng = np.random.default_rng(0)
    picks = [rng.choice(list(ours.nodes), 7, replace=False).tolist() for _ in range(200)]

    def each(ask):
        return seconds(lambda: [ask(first, second, set(given)) for first, second, *given in picks]) / len(
            picks
        )

    return compare(
        path.stem,
        each(ours.d_separated),
        pyAgrum=each(theirs.isIndependent),
        networkx=each(partial(nx.is_d_separator, graph)),
    )


def command(path, target, name, state):
    ours = [sys.executable, "-m", "bayes_ppl.cli", "query", path, target, "--given", f"{name}={state}"]
    peers = {
        peer: process_seconds([sys.executable, "-c", script, path, target, name, state], REPEATS[peer])
        for peer, script in PEER_COMMANDS.items()
    }
    return compare(path.stem, process_seconds(ours), **peers)


def main():
    with TemporaryDirectory() as folder:
        paths = {name: Path(folder, f"{name}.bif") for name in NETWORKS}
        for name, path in paths.items():
            path.write_bytes(gzip.decompress((SHARED / f"networks/{name}.bif.gz").read_bytes()))
        show("Reading BIF (targets over 1 MB: 1x pyAgrum, 10x pgmpy)", [read_bif(p) for p in paths.values()])
        show("Other formats, on munin", list(other_formats(paths["munin"])))
        show("One d-separation question", [d_separation(paths[name]) for name in ("asia", "alarm", "munin")])
        commands = [
            command(paths["asia"], "lung", "xray", "yes"),
            command(paths["pathfinder"], "Fault", "F1", "Absent"),
        ]
        show("bayes-ppl query, the whole process", commands)


if __name__ == "__main__":
    main()
