"""A check as one self-contained HTML page."""

from base64 import b64encode
from io import BytesIO

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pymc as pm
from jinja2 import Environment, PackageLoader, StrictUndefined

from bayes_ppl.checking.result import CheckResult
from bayes_ppl.files import PathLike, replacing
from bayes_ppl.graph.nodes import Variable, data_parameters
from bayes_ppl.sampling.convergence import FEWEST_DRAWS


def write_report(result: CheckResult, path: PathLike, title: str = "Posterior check") -> None:
    """Write the model, verdict, tables and plots. The page holds no script, link or source code."""
    templates = Environment(
        loader=PackageLoader("bayes_ppl.report", ""), autoescape=True, undefined=StrictUndefined
    )
    page = templates.get_template("page.html").render(
        title=title,
        result=result,
        model=_model_text(result.model),
        overview=result.html_table(),
        evidence=_evidence(result).to_html(border=0, na_rep="", float_format="{:.3g}".format),
        picture=_picture(result),
    )
    with replacing(path) as scratch:
        scratch.write_text(page, encoding="utf-8")


def _model_text(model: pm.Model) -> str:
    """PyMC's listing, with the size or the name of the data wherever it prints ``<shared>``."""

    def is_unnamed(data: Variable) -> bool:
        return np.shape(data.get_value()) not in ((), (1,))

    data = [x for x in model.data_vars if hasattr(x, "get_value")]
    names = [f"{np.size(x.get_value()):,} values" for x in data if is_unnamed(x)]
    for rv in (*model.free_RVs, *model.observed_RVs):
        names += [x.name for x in data_parameters(rv, data) if is_unnamed(x)]
    first, *rest = model.str_repr().split("<shared>")
    if len(rest) != len(names):  # Some data belong to no pm.Data of this model.
        names = ["data"] * len(rest)
    return first + "".join(name + text for name, text in zip(names, rest, strict=True))


def _evidence(result: CheckResult) -> pd.DataFrame:
    headings = {
        "statistic": "most surprising statistic",
        "z": "Monte Carlo errors",
        "p_value": "corrected p",
        "unseen_shift": "unseen shift (sd)",
        "unseen_spread": "unseen error in sd (share)",
    }
    return (
        result.table[list(headings)]
        .dropna(axis=1, how="all")
        .fillna({"statistic": ""})
        .rename(columns=headings)
    )


def _picture(result: CheckResult) -> str | None:
    if next(iter(result.draws.values())).sizes["draw"] < FEWEST_DRAWS:
        return None
    figure, buffer = result.plot(), BytesIO()
    figure.savefig(buffer, format="png", dpi=130)
    plt.close(figure)
    return b64encode(buffer.getvalue()).decode()
