"""Rules of the code's layout that import-linter cannot see."""

import ast
import re
import sys
import tomllib
from importlib.metadata import packages_distributions
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
SOURCES = {path.relative_to(ROOT): path.read_text("utf-8") for path in (ROOT / "bayes_ppl").rglob("*.py")}


def test_only_the_graph_package_takes_graphs_apart():
    walks = re.compile(r"\.owner\b|pytensor\.graph")
    assert [path for path, text in SOURCES.items() if path.parts[1] != "graph" and walks.search(text)] == []


def test_every_import_is_declared():
    project = tomllib.loads((ROOT / "pyproject.toml").read_text("utf-8"))["project"]
    requirements = [*project["dependencies"], *project["optional-dependencies"]["dask"], "distributed"]
    declared = {re.match(r"[\w-]+", requirement)[0].replace("_", "-") for requirement in requirements}
    imported = {
        name.partition(".")[0]
        for text in SOURCES.values()
        for node in ast.walk(ast.parse(text))
        if isinstance(node, ast.Import | ast.ImportFrom)
        for name in (
            [node.module] if isinstance(node, ast.ImportFrom) else [alias.name for alias in node.names]
        )
    }
    providers = packages_distributions()
    # Bambi is imported only once the user has passed one of its models.
    foreign = imported - sys.stdlib_module_names - {"bayes_ppl", "bambi"}
    assert [
        x for x in foreign if declared.isdisjoint(d.lower().replace("_", "-") for d in providers[x])
    ] == []
