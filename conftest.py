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
    request.getfixturevalue("monkeypatch").chdir(request.getfixturevalue("tmp_path"))
