"""Moved."""

from bayes_ppl.arrays import require_memory as require_memory
