"""Five variables that hold a fork (N <- R -> G), a chain (R -> G -> S) and a collider (N -> D <- G).

N and G are independent given R, and dependent again given R and D. The probabilities are illustrative;
the independences follow from the edges alone.
"""

import bayes_ppl as bp

network = bp.BayesianNetwork(
    states={name: ["yes", "no"] for name in "RNGDS"},
    parents={"N": ["R"], "G": ["R"], "D": ["N", "G"], "S": ["G"]},
    tables={
        "R": [0.3, 0.7],
        "N": {"yes": [0.8, 0.2], "no": [0.1, 0.9]},
        "G": {"yes": [0.7, 0.3], "no": [0.2, 0.8]},
        "D": {
            ("yes", "yes"): [0.95, 0.05],
            ("yes", "no"): [0.7, 0.3],
            ("no", "yes"): [0.6, 0.4],
            ("no", "no"): [0.05, 0.95],
        },
        "S": {"yes": [0.75, 0.25], "no": [0.1, 0.9]},
    },
)
