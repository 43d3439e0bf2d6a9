"""Adaptive importance sampling: independent weighted draws, with a stated error or a refusal."""
