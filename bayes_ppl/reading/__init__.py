"""From a pm.Model to plain records; the only reader of PyTensor graphs."""
