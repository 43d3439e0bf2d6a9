"""All that we use of nutpie, and of PyTensor's Numba linker, beyond their documented interfaces.

``tests/sampling/test_nutpie_backend.py`` fails when an upgrade moves any of it.
"""
