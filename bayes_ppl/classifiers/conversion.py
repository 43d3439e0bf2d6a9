"""A classifier of labels as a Bayesian network: the class is the one parent of every feature."""

from collections.abc import Hashable, Iterator, Sequence

import numpy as np

from bayes_ppl.arrays import Array
from bayes_ppl.classifiers.families.base import FeatureFamily
from bayes_ppl.classifiers.families.bernoulli import Bernoulli
from bayes_ppl.classifiers.families.categorical import Categorical
from bayes_ppl.classifiers.model import FittedModel
from bayes_ppl.errors import InputError
from bayes_ppl.networks.network import BayesianNetwork
from bayes_ppl.networks.nodes import Node


def to_network(model: FittedModel, target: str) -> BayesianNetwork:
    """The network whose tables are the model's predictive probabilities."""
    tables = dict(table for family in model.families for table in _tables(family))
    nodes = [Node(target, tuple(model.classes.tolist()), (), np.exp(model.log_prior))]
    for name in filter(tables.__contains__, model.names):
        states, log_p = tables[name]
        if str(name) == target:
            raise InputError(f"A feature is already called {target!r}. Give the class another name: target=.")
        nodes.append(Node(str(name), tuple(states), (target,), np.exp(log_p)))
    return BayesianNetwork.from_nodes(nodes)


def _tables(family: FeatureFamily) -> Iterator[tuple[Hashable, tuple[Sequence[Hashable], Array]]]:
    for position, name in enumerate(family.columns):
        if isinstance(family, Categorical):
            yield name, (family.categories[name], family.shares[name].log_p)
        elif isinstance(family, Bernoulli):
            yield name, ((0, 1), family.shares.log_p[:, position])
        else:
            raise InputError(
                f"A network holds only categorical and bernoulli columns, but {name!r} is "
                f"{family.name}. Bin it, or name its family with families=."
            )
