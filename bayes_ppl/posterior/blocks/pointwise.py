"""Old names, until their users have moved."""

# ruff: noqa
pointwise = lambda posterior, name: posterior.pointwise(name)
