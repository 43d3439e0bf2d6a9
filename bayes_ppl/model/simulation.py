"""Running a model forwards."""

from collections.abc import Mapping, Sequence

import numpy as np
import pymc as pm

from bayes_ppl.arrays import Array
from bayes_ppl.errors import InputError
from bayes_ppl.graph.nodes import Variable

#: Callers refuse to simulate more numbers than this at once.
MOST_VALUES = 200_000_000


def simulate(
    model: pm.Model,
    wanted: Sequence[Variable],
    given: Mapping[str, Array],
    count: int,
    rng: np.random.Generator,
) -> dict[str, Array]:
    """``count`` joint draws of some variables by PyMC, each for one draw of the ``given`` ones."""
    if model.potentials and not given:
        raise InputError(f"The prior cannot be simulated: draws would ignore {model.potentials[0].name!r}.")
    # The graph runs a few thousand times, which takes less than compiling it would.
    options = {"mode": "FAST_COMPILE", "on_unused_input": "ignore", "allow_input_downcast": True}
    draw = pm.compile(
        [model[name] for name in given], list(wanted), random_seed=int(rng.integers(2**63)), **options
    )
    drawn: dict[str, Array] = {}
    try:
        for i in range(count):
            for rv, value in zip(wanted, draw(*(values[i] for values in given.values())), strict=True):
                if not i:
                    drawn[rv.name] = np.empty((count, *np.shape(value)), np.asarray(value).dtype)
                drawn[rv.name][i] = value
    except (NotImplementedError, ValueError) as error:
        raise InputError(
            f"The model cannot be simulated: {str(error).splitlines()[0]}. "
            "Priors must be proper, and not so wide that the data overflow."
        ) from error
    return drawn
