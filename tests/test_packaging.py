"""`.ci/check-install` tries the built package."""

import ast
import re
import sys
import tomllib
from importlib.metadata import packages_distributions

from tests.conftest import ROOT

PACKAGES = ("vision", "fsm", "rppg", "distill")
USED_WITHOUT_IMPORT = {"onnx", "pip", "tensorboard", "torchmetrics"}


def distribution_name(name):
    return re.match(r"[\w-]+", name)[0].lower().replace("_", "-")


def imported():
    """Yield the top-level name of every import in the source."""
    for file in (file for package in PACKAGES for file in (ROOT / package).rglob("*.py")):
        for node in ast.walk(ast.parse(file.read_text("utf-8"))):
            if isinstance(node, ast.Import):
                yield from (alias.name.partition(".")[0] for alias in node.names)
            elif isinstance(node, ast.ImportFrom):
                yield node.module.partition(".")[0]


def test_the_dependencies_are_what_the_code_imports():
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
    owners = packages_distributions()
    extras = project["optional-dependencies"]
    used = {distribution_name(owners[name][0]) for name in set(imported()) - {*PACKAGES, *sys.stdlib_module_names}}
    declared = project["dependencies"] + extras["poses"] + extras["viewer"]
    assert set(map(distribution_name, declared)) == used | USED_WITHOUT_IMPORT
