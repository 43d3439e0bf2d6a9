"""ArviZ's conventions for intervals, row labels and summary columns."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import product
from typing import Any

from bayes_ppl.errors import InputError, unknown_name


@dataclass(frozen=True)
class Interval:
    """A request for a credible interval."""

    prob: float
    kind: str

    @classmethod
    def resolve(cls, ci_prob: float | None = None, ci_kind: str | None = None) -> "Interval":
        """Fill what is not given from ArviZ's ``rcParams``, and validate."""
        if ci_prob is None or ci_kind is None:
            from arviz_base import rcParams

            ci_prob = rcParams["stats.ci_prob"] if ci_prob is None else ci_prob
            ci_kind = rcParams["stats.ci_kind"] if ci_kind is None else ci_kind
        if not 0 < ci_prob < 1:
            raise InputError(f"ci_prob must lie between 0 and 1, got {ci_prob!r}.")
        if ci_kind not in ("eti", "hdi"):
            raise InputError(f"ci_kind must be 'eti' or 'hdi', got {ci_kind!r}.")
        return cls(float(ci_prob), ci_kind)

    @property
    def columns(self) -> tuple[str, str]:
        """Names of the two bounds, as in ``az.summary``."""
        stem = f"{self.kind}{round(100 * self.prob, 6):g}"
        return f"{stem}_lb", f"{stem}_ub"


def chosen_names(
    var_names: str | Sequence[str] | None,
    known: Sequence[str],
    default: Sequence[str] | None = None,
    kind: str = "variable",
) -> list[str]:
    """The names that ``var_names`` picks: those listed, or the ``default`` ones but those after a ``~``."""
    asked = [var_names] if isinstance(var_names, str) else list(() if var_names is None else var_names)
    excluded = [name[1:] for name in asked if name not in known and str(name).startswith("~")]
    listed = [name for name in asked if name in known or not str(name).startswith("~")]
    for name in (*listed, *excluded):
        if name not in known:
            raise unknown_name(kind, name, known)
    if var_names is None or (excluded and not listed):
        listed = list(known if default is None else default)
    return [name for name in listed if name not in excluded]


def element_labels(
    name: str, shape: Sequence[int], dims: Sequence[str | None], coords: Mapping[str, Any]
) -> list[str]:
    """Label each element of a variable in C order, as ArviZ does: ``p[A]``, ``beta[0, 1]``."""
    if not shape:
        return [name]
    named = [*dims, *[None] * (len(shape) - len(dims))]
    axes = [
        range(length) if dim is None or coords.get(dim) is None else coords[dim]
        for dim, length in zip(named, shape, strict=True)
    ]
    return [f"{name}[{', '.join(map(label_text, position))}]" for position in product(*axes)]


def label_text(label: object) -> str:
    """A label as text. The levels of a MultiIndex are joined, as in ``"a, 1"``."""
    return ", ".join(map(str, label)) if isinstance(label, tuple) else str(label)
