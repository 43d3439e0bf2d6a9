"""How often each verdict is given, on draws known to be right or wrong.

python -m benchmarks.verdicts [--only TEXT ...] [--runs 500] [--seed 0]

All cases take about eight CPU minutes. A name starts with its tier: exact, weighted or gradient.
"""

import argparse
import time
from collections import Counter
from functools import partial

import numpy as np
import pymc as pm
from scipy import stats

from benchmarks import verdict_cases as cases
from benchmarks.chains import autoregressive, rho_for
from benchmarks.verdict_cases import first_changed, marginal, normals, ridges

SHIFTED, NARROW = first_changed(shift=0.15), first_changed(scale=0.88)
TIED = pm.Beta, (10.01, 0.01), stats.beta(10.01, 0.01)
by_gradient = partial(normals, gradient=True)

CASES = {
    "exact, right: 1 normal": normals,
    "exact, right: 1 normal, antithetic chains": partial(normals, chains=partial(autoregressive, rho=-0.5)),
    "exact, right: 1 normal, ESS 100": partial(normals, chains=partial(autoregressive, rho=rho_for(100))),
    "exact, right: Beta(10.01, 0.01) in float32": partial(marginal, *TIED, distort=np.float32),
    "exact, right: 2 InverseGamma(0.5, 1), no mean": partial(
        marginal, pm.InverseGamma, (0.5, 1), stats.levy(0, 2), 2
    ),
    "exact, right: 2 normals rounded to 0.14 sd": partial(
        normals, 2, distort=lambda x: np.rint(x / 0.14) * 0.14
    ),
    "exact, right: 10 normals, Metropolis": partial(cases.metropolis_normals, 10),
    "exact, right: 10 on ridges, ESS 600 to 6,000": partial(ridges, slow=True),
    "exact, right: 3 discrete": cases.discrete,
    "exact, right: 300 normals": partial(normals, 300),
    "exact, wrong: 1 of 10 shifted 0.15 sd": partial(normals, 10, distort=SHIFTED),
    "exact, wrong: 1 of 10 with spread 12% short": partial(normals, 10, distort=NARROW),
    "exact, wrong: 2 of 10 with correlation 0.35, not 0.5": partial(cases.correlated, 0.5, 0.35),
    "exact, wrong: 10 on ridges, shifted 0.15 sd in any direction": partial(ridges, shift=0.15),
    "exact, wrong: 10 on ridges, the narrowest 12% short": partial(ridges, width=0.88),
    "exact, wrong: 1 of 3 discrete shifted 0.15 sd": partial(cases.discrete, 0.15),
    "weighted, right: 5 Gumbels": cases.weighted,
    "weighted, wrong: 1 of 5 shifted 0.15 sd": partial(cases.weighted, distort=SHIFTED),
    "weighted, wrong: 1 of 5 with spread 12% short": partial(cases.weighted, distort=NARROW),
    "gradient, right: 10 on ridges, ESS 600 to 6,000": partial(ridges, slow=True, gradient=True),
    "gradient, right: 3 exponentials, skewed": partial(
        marginal, pm.Exponential, (1,), stats.expon(), 3, gradient=True
    ),
    "gradient, right: funnel of 10": cases.funnel,
    "gradient, right: a hard cut": cases.cut_off,
    "gradient, right: 100 normals": partial(by_gradient, 100),
    "gradient, wrong: 1 of 10 shifted 0.15 sd": partial(by_gradient, 10, distort=SHIFTED),
    "gradient, wrong: 1 of 100 shifted 0.15 sd": partial(by_gradient, 100, distort=SHIFTED),
    "gradient, wrong: 1 of 10 with spread 12% short": partial(by_gradient, 10, distort=NARROW),
    "gradient, wrong: 10 on ridges, shifted 0.15 sd along the widest": partial(
        ridges, shift=0.15, axis=0, gradient=True
    ),
    "gradient, wrong: 10 on ridges, mean-field": partial(ridges, mean_field=True, gradient=True),
    "gradient, wrong: funnel without its lowest 10%": partial(cases.funnel, 0.1),
    "exact, NUTS: eight schools, non-centred": partial(cases.nuts, "eight_schools"),
    "weighted, NUTS: eight schools, non-centred": partial(cases.nuts, "eight_schools", "weighted"),
    "gradient, NUTS: eight schools, non-centred": partial(cases.nuts, "eight_schools", "gradient"),
    "exact, NUTS: eight schools, centred": partial(cases.nuts, "eight_schools_centred"),
    "gradient, NUTS: eight schools, centred": partial(cases.nuts, "eight_schools_centred", "gradient"),
}


def share_of_runs(name):
    """A rate near 100% needs fewer runs than one under 1%, and large cases get fewer still."""
    if "300" in name or "of 100" in name:
        return 0.1
    is_plain_power = ("wrong" in name and "any direction" not in name) or ", centred" in name
    return 0.2 if is_plain_power or "100 normals" in name else 1


def rates(name, runs, seed):
    """A row of the manual's table."""
    run, rng = CASES[name](), np.random.default_rng([seed, *name.split(":")[1].encode()])
    runs = max(1, round(runs * share_of_runs(name)))
    verdicts = Counter(run(rng).verdict for _ in range(runs))
    shares = (f"{verdicts[verdict] / runs:.1%}" for verdict in ("agree", "disagree", "inconclusive"))
    return f"| {name} | {runs} | {' | '.join(shares)} |"


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--only", nargs="+", default=[""], help="run the cases whose name holds such a text")
    parser.add_argument("--runs", type=int, default=500)
    parser.add_argument("--seed", type=int, default=0)
    args = parser.parse_args()
    print("| Case | Runs | agree | disagree | inconclusive |\n|---|---|---|---|---|")
    for name in CASES:
        if any(text in name for text in args.only):
            print(rates(name, args.runs, args.seed), flush=True)
    print(f"\n{time.process_time():.0f} CPU seconds")
