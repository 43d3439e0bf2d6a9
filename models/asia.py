"""The chest clinic of Lauritzen and Spiegelhalter (1988).

Shortness of breath (dysp) may come from tuberculosis, lung cancer or bronchitis. An X-ray cannot tell the
first two apart, so ``either`` is their logical OR.
"""

import bayes_ppl as bp

network = bp.BayesianNetwork(
    states={
        name: ["yes", "no"] for name in ("asia", "tub", "smoke", "lung", "bronc", "either", "xray", "dysp")
    },
    parents={
        "tub": ["asia"],
        "lung": ["smoke"],
        "bronc": ["smoke"],
        "either": ["lung", "tub"],
        "xray": ["either"],
        "dysp": ["bronc", "either"],
    },
    tables={
        "asia": [0.01, 0.99],
        "tub": {"yes": [0.05, 0.95], "no": [0.01, 0.99]},
        "smoke": [0.5, 0.5],
        "lung": {"yes": [0.1, 0.9], "no": [0.01, 0.99]},
        "bronc": {"yes": [0.6, 0.4], "no": [0.3, 0.7]},
        "either": {
            ("yes", "yes"): [1, 0],
            ("yes", "no"): [1, 0],
            ("no", "yes"): [1, 0],
            ("no", "no"): [0, 1],
        },
        "xray": {"yes": [0.98, 0.02], "no": [0.05, 0.95]},
        "dysp": {
            ("yes", "yes"): [0.9, 0.1],
            ("yes", "no"): [0.8, 0.2],
            ("no", "yes"): [0.7, 0.3],
            ("no", "no"): [0.1, 0.9],
        },
    },
)
