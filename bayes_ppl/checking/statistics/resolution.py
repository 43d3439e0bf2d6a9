"""How finely draws are stored: in which float type, and to how many decimals or significant digits."""

from dataclasses import dataclass

import numpy as np

from bayes_ppl.arrays import Array

# Samplers round in different ways, so values this many representable numbers apart count as ties.
ROUNDING_STEPS = 32
# Chains that move less often than this are stuck, and their few values say nothing of rounding.
FEWEST_MOVES = 20
# Rounding is ruled out on this many draws before all are looked at.
SCREENED_DRAWS = 50


@dataclass(frozen=True)
class Resolution:
    """Each element's draws are multiples of ``step`` (or 0) and have at most ``digits`` digits (or inf).

    The methods take arrays whose last axis is the element.
    """

    precision: np.dtype
    step: Array
    digits: Array

    @classmethod
    def of(cls, draws: Array, discrete: bool = False) -> "Resolution":
        """Find the rounding of draws by (chain, draw, element). Whole numbers are multiples of one."""
        step, digits = np.full(draws.shape[2], float(discrete)), np.full(draws.shape[2], np.inf)
        if discrete:
            return cls(np.dtype(float), step, digits)
        precision, pooled = _precision_of(draws), draws.reshape(-1, draws.shape[2])
        eps, most_digits = float(np.finfo(precision).eps), min(np.finfo(precision).precision, 13)
        moves = (draws[:, 1:] != draws[:, :-1]).sum(axis=(0, 1))
        few = pooled[:: max(1, len(pooled) // SCREENED_DRAWS)].astype(float)
        is_decimal = _are_multiples(few, _last_digit(few, most_digits), eps)
        ordered = np.sort(pooled.T)
        # A rejected proposal repeats a draw too, but a chain never returns to a value unless it is rounded.
        returns = (ordered[:, 1:] != ordered[:, :-1]).sum(axis=1) < 0.9 * moves
        for element in np.flatnonzero((is_decimal | returns) & (moves >= FEWEST_MOVES)):
            values = np.unique(ordered[element]).astype(float)
            values = values[np.isfinite(values)]
            if len(values) > 1:
                step[element], digits[element] = _coarsest_rounding(values, eps, most_digits)
        return cls(precision, step, digits)

    @property
    def is_rounded(self) -> bool:
        """Whether any element is coarser than its float type."""
        return bool(self.step.any() or np.isfinite(self.digits).any())

    def spacing(self, values: Array) -> Array:
        """The distance between neighbouring rounded values; zero where only the float type rounds."""
        return np.maximum(self.step, _last_digit(values, self.digits))

    def uncertainty(self, values: Array) -> Array:
        """How far a stored value may lie from the draw that it stands for."""
        size = np.where(np.isfinite(values), np.abs(values), 0)
        limits = np.finfo(self.precision)
        return self.spacing(size) / 2 + ROUNDING_STEPS * (size * float(limits.eps) + float(limits.tiny))

    def round(self, values: Array) -> Array:
        """Values as they would have been stored."""
        with np.errstate(all="ignore"):
            if self.is_rounded:
                spacing = self.spacing(values)
                values = np.where(spacing > 0, np.rint(values / spacing) * spacing, values)
            return values.astype(self.precision, copy=False).astype(float, copy=False)

    def boundaries(self, values: Array) -> Array:
        """Nearby points that rounding moves no draw across."""
        spacing = self.spacing(values)
        # A point mass stays below its boundary even if the draws of it are off in their last bits.
        stored = (values + np.abs(values) * ROUNDING_STEPS * np.finfo(float).eps).astype(self.precision)
        between_floats = stored.astype(float) + np.abs(np.spacing(stored)).astype(float) / 2
        with np.errstate(all="ignore"):
            return np.where(spacing > 0, (np.floor(between_floats / spacing) + 0.5) * spacing, between_floats)


def resolved_range(lower: Array, upper: Array, precision: np.dtype) -> tuple[Array, Array]:
    """The part of a support in which ``precision`` tells draws from the bounds and from infinity."""
    lower, upper, limits = np.asarray(lower, float), np.asarray(upper, float), np.finfo(precision)
    # On a bounded support a draw may be one minus another, so both ends are as coarse as the coarser.
    width = np.where(upper - lower < np.inf, upper - lower, 0)
    coarsest = np.maximum(width * np.finfo(float).eps, float(limits.tiny))
    largest = float(limits.max) / 4

    def margin(bound: Array) -> Array:
        size = np.where(np.isfinite(bound), np.abs(bound), 0)
        return np.where(lower < upper, ROUNDING_STEPS, 0) * np.maximum(size * float(limits.eps) / 2, coarsest)

    return np.maximum(lower + margin(lower), -largest), np.minimum(upper - margin(upper), largest)


def _precision_of(draws: Array) -> np.dtype:
    """The float type the draws were computed in: single precision often arrives stored as double."""
    if draws.dtype.kind == "f" and draws.itemsize < 8:
        return draws.dtype
    with np.errstate(over="ignore"):
        fits = all((part.astype(np.float32) == part).all() for part in (draws[:, :1], draws))
    return np.dtype(np.float32 if fits else float)


def _last_digit(values: Array, digits: Array | int) -> Array:
    """The place value of the last of so many significant digits."""
    with np.errstate(all="ignore"):
        return np.nan_to_num(10 ** (np.floor(np.log10(np.abs(values))) + 1 - digits), posinf=0)


def _are_multiples(values: Array, spacing: Array | float, eps: float) -> Array:
    with np.errstate(all="ignore"):
        ratio = values / spacing
        return ~(np.abs(ratio - np.rint(ratio)) > 4 * eps * np.abs(ratio)).any(axis=0)


def _coarsest_rounding(values: Array, eps: float, most_digits: int) -> tuple[float, float]:
    """The step and the number of digits of sorted, distinct values."""
    largest, gap = np.abs(values).max(), np.diff(values).min()
    # Past this many digits, the float type's own error would let any number pass for a rounded one.
    tried = [digits for digits in range(1, most_digits + 1) if 4 * eps * 10**digits < 0.5]
    steps = [float(_last_digit(largest, digits)) for digits in tried]
    if gap > steps[-1]:
        steps.append(largest / np.rint(max(largest / gap, 1)))
    step = max((step for step in steps if _are_multiples(values, step, eps)), default=0.0)
    return step, next((n for n in tried if _are_multiples(values, _last_digit(values, n), eps)), np.inf)
