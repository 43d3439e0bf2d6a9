import numpy as np
import pandas as pd
import pytest


@pytest.fixture
def mixed():
    """Numbers, text and booleans that bear on three classes, with a tenth of the cells empty."""
    rng = np.random.default_rng(0)
    codes = rng.integers(3, size=120)
    X = pd.DataFrame(
        {
            "height": rng.normal(codes, 1 + codes),
            "colour": np.array(["red", "green", "blue", "grey"])[rng.binomial(3, 0.2 + 0.3 * codes)],
            "visits": rng.poisson(1 + 2 * codes),
            "member": rng.random(120) < 0.2 + 0.3 * codes,
        }
    )
    return X.mask(rng.random(X.shape) < 0.1), pd.Series(np.array(["a", "b", "c"])[codes], name="kind")
