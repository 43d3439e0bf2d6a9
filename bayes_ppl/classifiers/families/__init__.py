"""The families of features. A new one is a subclass of ``base.FeatureFamily`` and an entry here."""

from bayes_ppl.classifiers.families.base import FeatureFamily
from bayes_ppl.classifiers.families.bernoulli import Bernoulli
from bayes_ppl.classifiers.families.categorical import Categorical
from bayes_ppl.classifiers.families.gaussian import Gaussian
from bayes_ppl.classifiers.families.multinomial import Multinomial
from bayes_ppl.classifiers.families.poisson import Poisson

FAMILIES: dict[str, type[FeatureFamily]] = {
    family.name: family for family in (Gaussian, Categorical, Bernoulli, Poisson, Multinomial)
}
