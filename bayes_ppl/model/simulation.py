"""Running a model forwards."""

from collections.abc import Iterable, Mapping, Sequence

import numpy as np
import pymc as pm

from bayes_ppl.arrays import Array
from bayes_ppl.errors import InputError
from bayes_ppl.graph.forward import ForwardFunction
from bayes_ppl.graph.nodes import Variable
from bayes_ppl.threads import on_threads

#: Callers refuse to simulate more numbers than this at once.
MOST_VALUES = 200_000_000
# Draws this large are made on threads. The streams of random numbers are as many on any machine, so that a
# seed gives the same draws.
_THREADED_SIZE, _STREAMS = 20_000, 16


def simulate(
    model: pm.Model,
    wanted: Sequence[Variable],
    given: Mapping[str, Array],
    count: int,
    rng: np.random.Generator,
) -> dict[str, Array]:
    """``count`` joint draws of some variables, each for one draw of the ``given`` ones."""
    if model.potentials and not given:
        raise InputError(f"The prior cannot be simulated: draws would ignore {model.potentials[0].name!r}.")
    draw = ForwardFunction([model[name] for name in given], wanted)
    drawn: dict[str, Array] = {}

    def fill(rng: np.random.Generator, positions: Iterable[int]) -> None:
        with np.errstate(all="ignore"):
            for i in positions:
                for rv, value in zip(wanted, draw(rng, *(x[i] for x in given.values())), strict=True):
                    if not i:
                        drawn[rv.name] = np.empty((count, *np.shape(value)), rv.dtype)
                    drawn[rv.name][i] = value

    try:
        fill(rng, range(min(count, 1)))
        if draw.is_thread_safe and sum(x[0].size for x in drawn.values()) >= _THREADED_SIZE:
            streams = map(np.random.default_rng, rng.integers(2**63, size=_STREAMS))
            runs = np.array_split(np.arange(1, count), _STREAMS)
            list(on_threads(fill, streams, runs))
        else:
            fill(rng, range(1, count))
    except (NotImplementedError, ValueError) as error:
        raise InputError(
            f"The model cannot be simulated: {str(error).splitlines()[0]}. "
            "Priors must be proper, and not so wide that the data overflow."
        ) from error
    return drawn
