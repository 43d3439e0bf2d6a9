"""bayes-ppl query: ask a Bayesian network file a question."""

import argparse


def add_parser(subparsers: "argparse._SubParsersAction[argparse.ArgumentParser]") -> None:
    subparsers.add_parser("query", help="query a Bayesian network file")


def run(args: argparse.Namespace) -> int:
    raise NotImplementedError
