"""What each row of data adds to the sufficient statistics of one variable."""

from dataclasses import dataclass

from bayes_ppl.arrays import Array


@dataclass(frozen=True)
class Link:
    """How a likelihood's parameter holds the variable: ``coefficient * θ.flat[index] ** k``, row by row.

    The likelihood fixes k. For a probability, a coefficient of -1 stands for ``1 - θ``.
    """

    index: Array
    coefficient: Array
    #: If ``index`` is a table of probability vectors, the one that each row takes.
    lookup: Array | None = None


@dataclass(frozen=True)
class RowStats:
    """Row i adds ``columns[j][i]`` to field j of the statistics of ``θ.flat[index[i]]``. Arrays broadcast."""

    index: Array
    columns: tuple[Array | float, ...]
    #: The part of each row's log likelihood that is free of θ; not finite if the row is impossible.
    log_constant: Array
