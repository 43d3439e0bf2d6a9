"""How often each verdict is given, on draws known to be right or wrong.

python -m benchmarks.verdicts [--runs 500] [--only TEXT] [--all]

The cases with 1,000 parameters or a real sampler take half an hour, and run only with --all or --only.
"""

import argparse
from collections import Counter
from functools import partial

import numpy as np
import pymc as pm

import bayes_ppl as bp
from benchmarks.chains import autoregressive, metropolis, rho_for, through
from benchmarks.timing import show

ESS_1700 = partial(autoregressive, rho=rho_for(1700))


def independent(family, *parameters, size=1, chains=ESS_1700, distort=lambda draws: draws):
    """Chains of a model without data, whose posterior is its prior."""
    with pm.Model() as model:
        family("x", *parameters, shape=size)
    posterior = bp.exact(model)

    def run(rng):
        normal = chains(rng, shape=(size,))
        draws = normal if family is pm.Normal else through(posterior["x"], normal)
        return bp.check(posterior, {"x": distort(draws)})

    return run


def correlated(exact, sampled, size=10):
    """Right marginals; the first two parameters have the correlation ``sampled`` in place of ``exact``."""

    def covariance(correlation):
        matrix = np.eye(size)
        matrix[0, 1] = matrix[1, 0] = correlation
        return matrix

    with pm.Model() as model:
        pm.MvNormal("x", np.zeros(size), covariance(exact))
    posterior, root = bp.exact(model), np.linalg.cholesky(covariance(sampled))
    return lambda rng: bp.check(posterior, {"x": ESS_1700(rng, shape=(size,)) @ root.T})


def nuts(model):
    """Four chains of 1,000 draws by nutpie, compiled once."""
    from bayes_ppl.sampling.refit import Refitter

    posterior, sampler = bp.exact(model), Refitter(model, draws=1000, chains=4)
    return lambda rng: bp.check(posterior, sampler.draw({}, int(rng.integers(2**31))))


def example(name, variable="model"):
    return nuts(getattr(__import__(f"models.{name}", fromlist=[variable]), variable))


def first_changed(shift=0.0, scale=1.0):
    def distort(draws):
        draws[..., 0] = draws[..., 0] * scale + shift
        return draws

    return distort


normal = partial(independent, pm.Normal, 0, 1)
QUICK = {
    "right: 1 normal, independent draws": partial(normal, chains=partial(autoregressive, rho=0)),
    "right: 1 normal, ESS 1,700": normal,
    "right: 1 normal, antithetic": partial(normal, chains=partial(autoregressive, rho=-0.5)),
    "right: 1 normal, ESS 100": partial(normal, chains=partial(autoregressive, rho=rho_for(100))),
    "right: Beta(10.01, 0.01)": partial(independent, pm.Beta, 10.01, 0.01),
    "right: Beta(10.01, 0.01), float32": partial(independent, pm.Beta, 10.01, 0.01, distort=np.float32),
    "right: InverseGamma(0.5, 1), no mean": partial(independent, pm.InverseGamma, 0.5, 1),
    "right: 10 normals, Metropolis": partial(normal, size=10, chains=metropolis),
    "right: 10 normals, correlation 0.99": partial(correlated, 0.99, 0.99),
    "wrong: 1 of 10 shifted 0.15 sd": partial(normal, size=10, distort=first_changed(shift=0.15)),
    "wrong: 1 of 10 with spread 12% short": partial(normal, size=10, distort=first_changed(scale=0.88)),
    "wrong: 2 of 10 with correlation 0.35, not 0.5": partial(correlated, 0.5, 0.35),
}
SLOW = {
    "right: 1,000 normals, ESS 1,700": partial(normal, size=1000),
    "NUTS: product reviews": partial(example, "product_reviews"),
    "NUTS: measurement": partial(example, "measurement"),
    "NUTS: eight schools, non-centred": partial(example, "eight_schools"),
    "NUTS: eight schools, centred": partial(example, "eight_schools_centred"),
}


def rates(name, case, runs):
    run, rng = case(), np.random.default_rng(list(name.encode()))
    verdicts = Counter(run(rng).verdict for _ in range(runs))
    shares = {verdict: f"{verdicts[verdict] / runs:.1%}" for verdict in ("agree", "disagree", "inconclusive")}
    return {"case": name, "runs": runs, **shares}


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--runs", type=int, default=500)
    parser.add_argument("--only", default="", help="run the cases whose name holds this text")
    parser.add_argument("--all", action="store_true")
    args = parser.parse_args()
    cases = QUICK | SLOW if args.all or args.only else QUICK
    show("Verdicts", [rates(name, case, args.runs) for name, case in cases.items() if args.only in name])
