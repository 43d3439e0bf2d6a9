"""A trace's Deterministics against their values recomputed from its own free variables."""

import numpy as np

from bayes_ppl.arrays import BATCH_VALUES, Array
from bayes_ppl.checking.selection import Selection
from bayes_ppl.checking.statistics.comparison import REFERENCE_SEED
from bayes_ppl.checking.statistics.resolution import Resolution
from bayes_ppl.checking.statistics.significance import Finding, against
from bayes_ppl.graph.vectorized import VectorizedFunction
from bayes_ppl.model.view import ModelView
from bayes_ppl.sampling.draws import labels_of

# Of a large Deterministic, only some draws are recomputed, and only some elements that differ are inspected.
FEWEST_DRAWS, MOST_INSPECTED = 40, 100
# Backends differ in their last digits, and by more after an ill-conditioned step.
TOLERANCE_IN_SDS = 1e-4
# A step function of rounded draws falls on the other side now and then.
TOLERATED_SHARE = 0.01


def find_mismatch(view: ModelView, chosen: Selection, name: str) -> tuple[str, Finding] | None:
    """The label of the first element of a Deterministic that does not follow from the free variables."""
    deterministic = view.model[name]
    inputs = view.random_in([deterministic])
    free = chosen.values([rv.name for rv in inputs])
    [stored] = chosen.values([name]).values()
    total = stored.shape[0] * stored.shape[1]
    count = min(total, max(FEWEST_DRAWS, BATCH_VALUES * total // stored.size))
    picked = np.unravel_index(np.linspace(0, total - 1, count).astype(int), stored.shape[:2])
    arguments = [free[rv.name][picked] for rv in inputs]
    function = VectorizedFunction(view.graph, inputs, [deterministic])

    def recompute(values: list[Array]) -> Array:
        [result] = function(*values)
        return np.broadcast_to(result.reshape(len(result), -1), found.shape).astype(float, copy=False)

    def differs(tolerance: Array) -> Array:
        apart = (np.abs(found - expected) > tolerance) | (np.isnan(found) != np.isnan(expected))
        return np.flatnonzero(apart.mean(axis=0) > TOLERATED_SHARE)

    with np.errstate(all="ignore"):
        found = stored[picked].reshape(count, -1).astype(float, copy=False)
        expected = recompute(arguments)
        tolerance = TOLERANCE_IN_SDS * np.nan_to_num(expected.std(axis=0), posinf=0)
        if not len(suspects := differs(tolerance)[:MOST_INSPECTED]):
            return None
        # Rounded draws may differ by their own last digit, and by what their inputs' last digits do.
        rng, allowed = np.random.default_rng(REFERENCE_SEED), np.full(found.shape, np.inf)
        blurred = [
            _blurred(x, free[rv.name], rng) if "float" in rv.dtype else x
            for rv, x in zip(inputs, arguments, strict=True)
        ]
        effect = np.abs(recompute(blurred) - expected)[:, suspects]
        effect = np.where(np.isfinite(effect), effect, 0)
        own = Resolution.of(found[None, :, suspects]).uncertainty(found[:, suspects])
        allowed[:, suspects] = tolerance[suspects] + 2 * effect.max(axis=0) + own
        if not len(wrong := differs(allowed)):
            return None
        element = int(wrong[0])
        draw = np.nan_to_num(np.abs(found - expected)[:, element], nan=np.inf).argmax()
    label, values = (
        labels_of(chosen.aligned(name))[element],
        against(found[draw, element], expected[draw, element]),
    )
    text = f"a draw of {label} is not what the same draw's free variables give ({values})"
    return label, Finding("value", np.nan, 0.0, text)


def _blurred(values: Array, all_draws: Array, rng: np.random.Generator) -> Array:
    """Values moved by as much as their rounding may have moved them."""
    flat = values.reshape(len(values), -1).astype(float)
    size = Resolution.of(all_draws.reshape(*all_draws.shape[:2], -1)).uncertainty(flat)
    return (flat + size * rng.choice([-1, 1], flat.shape)).reshape(values.shape)
