"""Verifying by number that rows can be split, for spellings that the analysis of axes misreads."""

from collections.abc import Mapping, Sequence

import numpy as np
import pymc as pm

from bayes_ppl.arrays import Array
from bayes_ppl.errors import NotConjugateError
from bayes_ppl.model.log_density import CLOSED_FORM, LogDensity
from bayes_ppl.model.parameters import Parameters
from bayes_ppl.model.view import ModelView


def rows_are_independent(
    model: pm.Model, outcomes: Sequence[str], whole: Mapping[str, Array], parts: Sequence[Mapping[str, Array]]
) -> bool:
    """Whether the log likelihood of some data, by ``pm.Data`` name, is the sum of those of its parts.

    A model that cannot be evaluated passes, which leaves the decision to the analysis of axes.
    """
    terms = [model[name] for name in outcomes]
    try:
        view = ModelView(model, whole)
        points = Parameters(view).probes() if model.free_RVs else {}
        together = LogDensity(view, terms).elements(points)
        apart = [x for part in parts for x in LogDensity(ModelView(model, part), terms).elements(points)]
    except (NotConjugateError, NotImplementedError):
        return True
    except (IndexError, ValueError):  # The model relies on the number of rows.
        return False
    # A row that is impossible at a point must not hide the others.
    first, second = (
        np.nan_to_num(np.hstack([x.reshape(len(x), -1) for x in logps]), posinf=0, neginf=0)
        for logps in (together, apart)
    )
    allowed = CLOSED_FORM.absolute + CLOSED_FORM.relative * abs(first).sum(axis=1)
    return bool(np.all(abs(first.sum(axis=1) - second.sum(axis=1)) <= allowed))
