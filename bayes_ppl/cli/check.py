"""bayes-ppl check: the verdict on a model file."""

import argparse
from typing import Any


def add_parser(subparsers: Any) -> None:
    subparsers.add_parser("check", help="compare a model's exact and sampled posteriors")


def run(args: argparse.Namespace) -> int:
    raise NotImplementedError
