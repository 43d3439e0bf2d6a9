"""How well a graph accounts for a table: its marginal likelihood, and its BIC."""

import math

from scipy.special import xlogy

from bayes_ppl.arrays import Array
from bayes_ppl.conjugate import dirichlet
from bayes_ppl.conjugate.distributions import Dirichlet
from bayes_ppl.errors import InputError
from bayes_ppl.networks.engine import Engine
from bayes_ppl.networks.learning.counts import RowCounts
from bayes_ppl.networks.learning.em import EStep
from bayes_ppl.networks.learning.fitting import learn_tables


def log_marginal_likelihood(engine: Engine, prior: Array, rows: RowCounts) -> float:
    """The log probability of complete rows, with the tables integrated out."""
    if len(rows.repeats):
        raise InputError(
            f"The marginal likelihood has no closed form with gaps, and {rows.repeats.sum():,} rows have "
            "some. Use bic, which takes them, or give the complete rows."
        )
    if not prior.all():
        raise InputError("The marginal likelihood needs a prior with a positive count in every cell.")
    priors, counts = engine.layout.split(prior), engine.layout.split(rows.complete)
    return sum(
        float(dirichlet.log_evidence(Dirichlet(priors[name]), counts[name]).sum())
        for name, node in engine.nodes.items()
        if len(node.states) > 1
    )


def bic(engine: Engine, rows: RowCounts) -> float:
    """The largest log likelihood, less half the log of the number of rows for each free probability."""
    layout = engine.layout
    _, learned = learn_tables(engine, 0.0 * rows.complete, rows, random_seed=0)
    tables = layout.normalised(learned.counts)
    log_likelihood = float(xlogy(rows.complete, tables).sum())
    if learned.n_incomplete:
        log_likelihood += EStep(engine, *rows.as_cases(engine.nodes), rows.repeats)(tables)[1]
    n_rows = layout.part(rows.complete, next(iter(engine.nodes))).sum() + learned.n_incomplete
    n_free = sum(node.table.size - node.table.size // len(node.states) for node in engine.nodes.values())
    return log_likelihood - n_free * math.log(n_rows) / 2
