"""Conditional independence read from the graph: d-separation, its explanation and Markov blankets."""

from collections import deque
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from heapq import heappop, heappush
from itertools import islice, pairwise

from bayes_ppl.errors import InputError
from bayes_ppl.networks.nodes import Names, Nodes, ancestral_set, find_names, find_node

# Paths are exponentially many. Their search stops after this many extensions, however few it has found.
_SEARCH_STEPS = 50_000
# Copying a path of this length takes as long as another extension.
_LONG_ROUTE = 500

type _Route = tuple[str, ...]


@dataclass(frozen=True)
class Junction:
    """A variable in the middle of a path, and the rule that opens or blocks the path there.

    Examples
    --------
    >>> net = garden.replace({"mud": ["yes"]}, {"mud": "grass"}, {"mud": [[1], [1]]})
    >>> junction = net.explain_independence("rain", "mud", "grass").paths[0].junctions[0]
    >>> junction.name, junction.kind, junction.is_open
    ('grass', 'chain', False)
    """

    name: str
    #: ``"chain"``, ``"fork"`` or ``"collider"``.
    kind: str
    observed: bool
    #: The nearest observed descendant of a collider that is not observed itself.
    descendant: str | None = None

    @property
    def is_open(self) -> bool:
        if self.kind == "collider":
            return self.observed or self.descendant is not None
        return not self.observed

    def __str__(self) -> str:
        status = "observed" if self.observed else "not observed"
        if self.descendant is not None:
            status += f", but its descendant {self.descendant} is"
        return f"{self.kind} at {self.name}, {status}: {'open' if self.is_open else 'blocked'}"


@dataclass(frozen=True)
class Path:
    """A path that ignores the direction of its edges. It is open when every junction is.

    Examples
    --------
    >>> path = garden.explain_independence("grass", "rain").paths[0]
    >>> path.drawing, path.is_open
    ('grass <- rain', True)
    """

    names: _Route
    #: The path drawn with its arrows: ``N <- R -> G``.
    drawing: str
    junctions: tuple[Junction, ...]

    @property
    def is_open(self) -> bool:
        return all(junction.is_open for junction in self.junctions)

    def __str__(self) -> str:
        reasons = self.junctions or ["a direct edge is always open"]
        heading = f"{'Open' if self.is_open else 'Blocked'}: {self.drawing}"
        return "\n".join([heading, *(f"  {reason}" for reason in reasons)])


@dataclass(frozen=True, repr=False)
class Explanation:
    """Why two variables are, or are not, d-separated.

    Examples
    --------
    >>> explanation = garden.explain_independence("rain", "grass")
    >>> explanation.d_separated, len(explanation.paths), explanation.complete
    (False, 1, True)
    """

    first: str
    second: str
    given: tuple[str, ...]
    #: Open paths, then blocked ones; the shortest first. If any path is open, one is listed.
    paths: tuple[Path, ...]
    #: Whether ``paths`` holds every path. ``d_separated`` is exact either way.
    complete: bool

    @property
    def d_separated(self) -> bool:
        return not any(path.is_open for path in self.paths)

    def __repr__(self) -> str:
        given = f" given {', '.join(map(str, self.given))}" if self.given else ""
        verdict = "independent" if self.d_separated else "dependent"
        cause = "a path is open" if not self.d_separated else "every path is blocked"
        heading = f"{self.first} and {self.second} are {verdict}{given}: "
        lines = [heading + (f"{cause}." if self.paths else "no path joins them."), *map(str, self.paths)]
        return "\n".join(lines if self.complete else [*lines, "Further paths are not listed."])


def d_separated(nodes: Nodes, first: Names, second: Names, given: Names | None = None) -> bool:
    """Whether observing ``given`` blocks every path between ``first`` and ``second``."""
    return _shortest_open_route(nodes, *_disjoint_names(nodes, first, second, given)) is None


def markov_blanket(nodes: Nodes, name: str) -> list[str]:
    """A variable's parents, children and children's other parents, in the network's order."""
    blanket = set(find_node(nodes, name).parents)
    for child in nodes.values():
        if name in child.parents:
            blanket.update((child.name, *child.parents))
    return [other for other in nodes if other in blanket and other != name]


def explain_independence(
    nodes: Nodes, first: str, second: str, given: Names | None = None, max_paths: int = 20
) -> Explanation:
    """List up to ``max_paths`` paths between two variables, with the rule at each junction."""
    starts, ends, observed = _disjoint_names(nodes, first, second, given)
    if len(starts) > 1 or len(ends) > 1:
        raise InputError("An explanation is about one pair of variables; d_separated takes several.")
    if max_paths < 1:
        raise InputError(f"max_paths must be at least 1, got {max_paths!r}.")
    rules = _Rules(nodes, observed)
    search = _RouteSearch(nodes, starts[0], ends[0])
    routes = list(islice(search.routes(lambda _: True), max_paths + 1))
    complete = search.finished
    if not complete and (witness := _shortest_open_route(nodes, starts, ends, observed)):
        routes += [witness, *islice(search.routes(rules.is_open_near_end), max_paths)]
    paths = sorted(map(rules.path, dict.fromkeys(routes)), key=lambda p: (not p.is_open, len(p.names)))
    return Explanation(starts[0], ends[0], tuple(observed), tuple(paths[:max_paths]), complete)


def _disjoint_names(nodes: Nodes, first: Names, second: Names, given: Names | None) -> list[list[str]]:
    observed = () if given is None else given
    groups = [list(dict.fromkeys(find_names(nodes, names))) for names in (first, second, observed)]
    if not (groups[0] and groups[1]):
        raise InputError("Name at least one variable on each side of the independence question.")
    for one, other in ((0, 1), (0, 2), (1, 2)):
        for name in set(groups[one]).intersection(groups[other]):
            place = "both asked about and given" if other == 2 else "on both sides of the question"
            raise InputError(f"The variable {name!r} is {place}.")
    return groups


def _shortest_open_route(nodes: Nodes, starts: list[str], ends: list[str], given: list[str]) -> _Route | None:
    """Breadth-first search over (variable, entered by an arrowhead), so each edge is tried at most twice."""
    observed, targets, open_colliders = set(given), set(ends), ancestral_set(nodes, given)
    children: dict[str, list[str]] = {
        name: [] for name in open_colliders | ancestral_set(nodes, starts + ends)
    }
    for name in filter(children.__contains__, nodes):
        for parent in nodes[name].parents:
            children[parent].append(name)
    came_from: dict[tuple[str, bool], tuple[str, bool] | None] = {(name, False): None for name in starts}
    pending = deque(came_from)
    while pending:
        name, by_arrowhead = visit = pending.popleft()
        if name in targets:
            route = [visit]
            while earlier := came_from[route[-1]]:
                route.append(earlier)
            return tuple(name for name, _ in reversed(route))
        onward = [] if name in observed else [(child, True) for child in children[name]]
        if name in open_colliders if by_arrowhead else name not in observed:
            onward += [(parent, False) for parent in nodes[name].parents]
        for step in onward:
            if step not in came_from:
                came_from[step] = visit
                pending.append(step)
    return None


class _Rules:
    """The six rules, for one set of observed variables."""

    def __init__(self, nodes: Nodes, observed: list[str]) -> None:
        self._nodes = nodes
        self._nearest_observed = {name: name for name in observed}
        pending = deque(observed)
        while pending:
            name = pending.popleft()
            for parent in nodes[name].parents:
                if parent not in self._nearest_observed:
                    self._nearest_observed[parent] = self._nearest_observed[name]
                    pending.append(parent)

    def junction(self, before: str, name: str, after: str) -> Junction:
        parents = self._nodes[name].parents
        kind = ("fork", "chain", "collider")[(before in parents) + (after in parents)]
        nearest = self._nearest_observed.get(name)
        observed = nearest == name
        return Junction(name, kind, observed, nearest if kind == "collider" and not observed else None)

    def is_open_near_end(self, route: _Route) -> bool:
        return len(route) < 3 or self.junction(*route[-3:]).is_open

    def path(self, route: _Route) -> Path:
        steps = (f" {'->' if a in self._nodes[b].parents else '<-'} {b}" for a, b in pairwise(route))
        junctions = tuple(map(self.junction, route, route[1:], route[2:]))
        return Path(route, f"{route[0]}{''.join(steps)}", junctions)


class _RouteSearch:
    """Paths between two variables, shortest first (A*), with bounded work."""

    def __init__(self, nodes: Nodes, start: str, end: str) -> None:
        import networkx as nx

        graph = nx.Graph((parent, node.name) for node in nodes.values() for parent in node.parents)
        # A variable lies on a path exactly if it shares a cycle with an added edge between the two ends.
        closed = nx.Graph([*graph.edges, (start, end)])
        on_paths = next(part for part in nx.biconnected_components(closed) if {start, end} <= part)
        graph.add_nodes_from((start, end))
        graph.remove_nodes_from([name for name in graph if name not in on_paths])
        self._graph, self._start, self._end = graph, start, end
        self._distance = nx.single_source_shortest_path_length(graph, end)
        #: Whether a search has run out of paths, and not of steps.
        self.finished = False

    def routes(self, keep: Callable[[_Route], bool]) -> Iterator[_Route]:
        """The paths of which every beginning passes ``keep``."""
        # Among equals the latest goes first, which completes one path before starting many.
        pending: list[tuple[int, int, _Route, str]] = [(0, 0, (), self._start)]
        steps = 0
        while pending and steps < _SEARCH_STEPS:
            *_, beginning, last = heappop(pending)
            route = (*beginning, last)
            if not keep(route):
                continue
            if last == self._end:
                yield route
                continue
            for neighbour in self._graph[last]:
                if neighbour not in route:
                    steps += 1 + len(route) // _LONG_ROUTE
                    heappush(pending, (len(route) + self._distance[neighbour], -steps, route, neighbour))
        self.finished = not pending
