"""The closed forms of a model's conjugate blocks, given its remaining scalars."""
