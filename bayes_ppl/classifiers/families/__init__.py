"""The families of features. A new one is a subclass of ``base.Family`` and a line in this table."""

from bayes_ppl.classifiers.families.base import Family
from bayes_ppl.classifiers.families.bernoulli import Bernoulli
from bayes_ppl.classifiers.families.categorical import Categorical
from bayes_ppl.classifiers.families.gaussian import Gaussian
from bayes_ppl.classifiers.families.multinomial import Multinomial
from bayes_ppl.classifiers.families.poisson import Poisson

FAMILIES: dict[str, type[Family]] = {
    "gaussian": Gaussian,
    "categorical": Categorical,
    "bernoulli": Bernoulli,
    "poisson": Poisson,
    "multinomial": Multinomial,
}
