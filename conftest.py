"""The setting in which the examples of the docstrings run."""

import pytest


@pytest.fixture(autouse=True)
def _docstring_setting(request, doctest_namespace):
    if not isinstance(request.node, pytest.DoctestItem):
        return
    import arviz as az
    import numpy as np
    import pandas as pd
    import pymc as pm

    import bayes_ppl as bp

    doctest_namespace.update(az=az, bp=bp, np=np, pd=pd, pm=pm)
    if "networks" in request.node.name:  # The example of the class, which its methods go on with.
        doctest_namespace["garden"] = bp.BayesianNetwork(
            {"rain": ["yes", "no"], "grass": ["wet", "dry"]},
            {"grass": ["rain"]},
            {"rain": [0.2, 0.8], "grass": {"yes": [0.9, 0.1], "no": [0.1, 0.9]}},
        )
    request.getfixturevalue("monkeypatch").chdir(request.getfixturevalue("tmp_path"))
