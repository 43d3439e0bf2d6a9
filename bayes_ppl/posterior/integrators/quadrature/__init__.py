"""Numerical integration over one to three scalars, and the marginals that follow from it.

``peaks`` searches, with ``scan`` and ``climbing``. A ``patch`` is a ``lattice`` that a ``chart`` maps onto
some peaks. ``covering`` lays patches until they explain all that the search saw, and make an ``integral``.
"""
