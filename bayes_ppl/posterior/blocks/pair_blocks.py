"""Reading priors that are updated element by element, and the data on them."""

from collections.abc import Collection, Iterator, Sequence
from dataclasses import replace

import numpy as np

from bayes_ppl.arrays import Array
from bayes_ppl.errors import InputError
from bayes_ppl.graph.nodes import Variable, distribution_name, parameters
from bayes_ppl.graph.polynomial import Form, Power, Term
from bayes_ppl.model.view import ModelView, Obstacle, Rows, listed
from bayes_ppl.posterior.blocks.pairs import LIKELIHOODS, PRIORS, LikelihoodRule
from bayes_ppl.posterior.blocks.records import Given, PairBlock, Prior, Sample


def has_pair_prior(view: ModelView, variable: Variable) -> bool:
    """Whether the variable's prior is in the table."""
    rule = PRIORS.get(type(variable.owner.op))
    return rule is not None and all(map(view.equals, parameters(variable), rule.only or ()))


def read_prior(view: ModelView, variable: Variable, conjugate: Collection[Variable]) -> Prior:
    """A prior from the table, whose parameters depend on the remaining scalars at most."""
    if parents := [parent for parent in view.parents[variable] if parent in conjugate]:
        raise Obstacle(f"the prior of '{variable.name}' depends on {listed(parents)}", parents)
    rule, shape = PRIORS[type(variable.owner.op)], view.graph.shape(variable)
    given = tuple(_read_given(view, parameter, Rows(shape, None)) for parameter in parameters(variable))
    if not rule.only and not all(np.all(np.isfinite(g.coefficient) & (g.coefficient > 0)) for g in given):
        raise InputError(f"The parameters of the prior of '{variable.name}' must be positive and finite.")
    return Prior(variable.name, shape, rule.family, rule.distribution, given)


def read_pairs(view: ModelView, group: Sequence[Variable], children: Sequence[Variable]) -> list[PairBlock]:
    """One block for each variable of a group whose priors are all in the table."""
    priors = {variable: read_prior(view, variable, group) for variable in group}
    samples = [sample for child in children for sample in _read_samples(view, child, group)]
    return [
        PairBlock(prior, tuple(sample for owner, sample in samples if owner is variable))
        for variable, prior in priors.items()
    ]


def _read_samples(
    view: ModelView, child: Variable, group: Sequence[Variable]
) -> Iterator[tuple[Variable, Sample]]:
    """Split an observed variable by the variable that each row depends on; mostly that is one."""
    parents = [parent for parent in view.parents[child] if parent in group]
    rule = _likelihood_rule(view, child, parents)
    known = parameters(child)
    parameter = known.pop(rule.position)
    core = int(rule.family.link == "simplex")
    cores = [core * (position == rule.position) for position in range(len(known) + 1)]
    rows = view.rows(child, cores, child.owner.op.ndim_supp)

    form = rows.of(view.forms.read(parameter), core)
    terms = [term for term in form.terms if term.powers]
    offset = sum(term.coefficient.sum(axis=-1) for term in form.terms if not term.powers)
    wrong_link = Obstacle(
        f"{listed(parents)} must enter the {distribution_name(child)} likelihood of '{child.name}' "
        f"{_describe_link(rule, parents[0])}",
        parents,
    )
    if not terms or not Form(form.shape, tuple(terms)).is_monomial() or (core and len(terms) > 1):
        raise wrong_link
    owners = (
        np.argmax(np.broadcast_arrays(*(t.coefficient[:, 0] != 0 for t in terms)), 0) if terms[1:] else None
    )

    for part, term in enumerate(terms):
        own_rows, own_offset = rows, np.asarray(offset)
        if owners is not None:
            chosen = np.flatnonzero(np.broadcast_to(owners, rows.count) == part)
            [term] = Form(form.shape, (term,)).take(chosen).terms
            own_rows, own_offset = rows.subset(chosen), np.broadcast_to(offset, rows.count)[chosen]
        held = [power for power in term.powers if set(view.random_in([power.unknown])) & set(group)]
        if len(held) != 1 or held[0].unknown not in group:
            raise wrong_link
        [power] = held
        given = tuple(_read_given(view, expression, own_rows) for expression in known)
        if not (_has_power(rule, power, given) and _is_link(view, rule, term, power, own_offset)):
            raise wrong_link
        if not np.all(np.isfinite(term.coefficient)):
            raise InputError(f"A parameter of '{child.name}' is missing or infinite in some row.")
        factors = tuple(replace(p, index=p.index[:, 0]) for p in term.powers if p is not power)
        coefficient = Given(term.coefficient[..., 0], factors)
        assert own_rows.outcome is not None
        yield (
            power.unknown,
            Sample(part, own_rows.outcome, rule.tally, power.index[..., 0], coefficient, given),
        )


def _likelihood_rule(view: ModelView, child: Variable, parents: Sequence[Variable]) -> LikelihoodRule:
    rule = LIKELIHOODS.get(type(child.owner.op))
    for parent in parents:
        if child not in view.observed or not rule or PRIORS[type(parent.owner.op)].family is not rule.family:
            raise Obstacle(
                f"the {distribution_name(parent)} prior of '{parent.name}' is not conjugate to "
                f"the {distribution_name(child)} distribution of '{child.name}'",
                [parent],
            )
    assert rule is not None
    known = [parameter for position, parameter in enumerate(parameters(child)) if position != rule.position]
    if misplaced := [parent for parent in view.random_in(known) if parent in parents]:
        reason = f"{listed(misplaced)} is a parameter of '{child.name}' that has no conjugate prior"
        raise Obstacle(reason, misplaced)
    if not all(map(view.equals, known, rule.only or ())):
        raise Obstacle(f"the other parameter of '{child.name}' is not {rule.only}", parents)
    return rule


def _has_power(rule: LikelihoodRule, power: Power, known: Sequence[Given]) -> bool:
    needed = rule.power
    if callable(needed):
        if known[0].factors:
            return False
        needed = needed(known[0].coefficient)  # type: ignore[assignment]
    exponent = power.exponent * PRIORS[type(power.unknown.owner.op)].orientation
    return bool(np.all(abs(exponent - np.asarray(needed)) < 1e-14))


def _is_link(view: ModelView, rule: LikelihoodRule, term: Term, power: Power, offset: Array) -> bool:
    coefficient, alone = term.coefficient[..., 0], len(term.powers) == 1
    if rule.family.link == "multiple":
        # Only sums can be taken afresh at every quadrature node.
        return (alone or set(rule.family.reducers) == {np.add}) and not np.any(offset)
    if rule.family.link == "probability":
        return alone and bool(np.all((abs(coefficient) == 1) & (offset == (coefficient < 0))))
    categories = view.graph.shape(power.unknown)[-1]
    index = np.sort(power.index[..., 0], axis=-1)
    is_whole = index.shape[-1] == categories and np.all(
        index == index[:, :1] // categories * categories + np.arange(categories)
    )
    return alone and bool(is_whole and np.all(coefficient == 1)) and not np.any(offset)


def _describe_link(rule: LikelihoodRule, variable: Variable) -> str:
    if rule.family.link == "probability":
        return "as θ or 1 - θ, one element a row"
    if rule.family.link == "simplex":
        return "as a whole probability vector"
    orientation = PRIORS[type(variable.owner.op)].orientation
    if callable(rule.power):
        return f"with a scale of c · θ^({-orientation}/alpha), for a known alpha"
    parameter = "sigma" if rule.power == -0.5 else "mean or scale"
    return f"with a {parameter} of c · θ^{rule.power * orientation:g}, one element a row"


def _read_given(view: ModelView, expression: Variable, rows: Rows) -> Given:
    """An expression of the remaining scalars and the data, by row."""
    known = not view.graph.sources(expression)
    [term] = rows.of(view.forms.read(expression) if known else view.forms.whole(expression)).terms
    return Given(
        term.coefficient[:, 0], tuple(replace(power, index=power.index[:, 0]) for power in term.powers)
    )
