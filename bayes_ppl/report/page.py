"""A check as one self-contained HTML page."""

from base64 import b64encode
from io import BytesIO

import matplotlib.pyplot as plt
import pandas as pd
from jinja2 import Environment, PackageLoader, StrictUndefined

from bayes_ppl.checking.result import CheckResult
from bayes_ppl.files import PathLike, replacing
from bayes_ppl.sampling.diagnostics import FEWEST_DRAWS


def write_report(result: CheckResult, path: PathLike, title: str = "Posterior check") -> None:
    """Write the model, verdict, tables and plots. The page holds no script, link or source code."""
    templates = Environment(
        loader=PackageLoader("bayes_ppl.report", ""), autoescape=True, undefined=StrictUndefined
    )
    page = templates.get_template("page.html").render(
        title=title,
        result=result,
        model=result.model.str_repr(),
        overview=result.overview().to_html(border=0),
        evidence=_evidence(result).to_html(border=0, na_rep="", float_format="{:.3g}".format),
        picture=_picture(result),
    )
    with replacing(path) as scratch:
        scratch.write_text(page, encoding="utf-8")


def _evidence(result: CheckResult) -> pd.DataFrame:
    headings = {
        "statistic": "most surprising statistic",
        "z": "Monte Carlo errors",
        "p_value": "corrected p",
        "unseen_shift": "unseen shift (sd)",
        "unseen_spread": "unseen error in sd (share)",
    }
    return result.table[list(headings)].rename(columns=headings)


def _picture(result: CheckResult) -> str | None:
    if next(iter(result.draws.values())).sizes["draw"] < FEWEST_DRAWS:
        return None
    figure, buffer = result.plot(), BytesIO()
    figure.savefig(buffer, format="png", dpi=130)
    plt.close(figure)
    return b64encode(buffer.getvalue()).decode()
