"""The public face of a discrete Bayesian network."""

from collections.abc import Iterable, Mapping, Sequence
from types import MappingProxyType
from typing import Any, Self

from bayes_ppl.networks.building import build_nodes
from bayes_ppl.networks.nodes import Node, Nodes, State, validated


class BayesianNetwork:
    """A discrete Bayesian network. It never changes; learning returns a new one."""

    def __init__(
        self,
        states: Mapping[str, Sequence[State]],
        parents: Mapping[str, Sequence[str]],
        tables: Mapping[str, Any],
    ) -> None:
        self._nodes = validated(build_nodes(states, parents, tables))

    @classmethod
    def from_nodes(cls, nodes: Iterable[Node]) -> Self:
        """Build a network from records whose tables have the axes ``(*parents, self)``."""
        network = cls.__new__(cls)
        network._nodes = validated(nodes)
        return network

    @property
    def nodes(self) -> Nodes:
        """Each node's states, parents and table, by name, in the order declared."""
        return MappingProxyType(self._nodes)
