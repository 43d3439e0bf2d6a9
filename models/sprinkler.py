"""The textbook sprinkler network: rain and a sprinkler are two causes of wet grass.

Wet grass raises the probability that the sprinkler ran to 0.4298; seeing rain then lowers it to 0.1945.
"""

import bayes_ppl as bp

network = bp.BayesianNetwork(
    states={"cloudy": ["yes", "no"], "sprinkler": ["on", "off"], "rain": ["yes", "no"], "wet": ["yes", "no"]},
    parents={"sprinkler": ["cloudy"], "rain": ["cloudy"], "wet": ["sprinkler", "rain"]},
    tables={
        "cloudy": [0.5, 0.5],
        "sprinkler": {"yes": [0.1, 0.9], "no": [0.5, 0.5]},
        "rain": {"yes": [0.8, 0.2], "no": [0.2, 0.8]},
        "wet": {
            ("on", "yes"): [0.99, 0.01],
            ("on", "no"): [0.9, 0.1],
            ("off", "yes"): [0.9, 0.1],
            ("off", "no"): [0.0, 1.0],
        },
    },
)
