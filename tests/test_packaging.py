"""`.ci/check-install` tries the built package."""

import ast
import re
import sys
import tomllib
from importlib.metadata import packages_distributions

from tests.conftest import ROOT

PACKAGES = ("vision", "fsm", "rppg", "distill")
USED_WITHOUT_IMPORT = {"pip", "tensorboard"}


def plain(name):
    return re.match(r"[\w-]+", name)[0].lower().replace("_", "-")


def imported():
    for file in (file for package in PACKAGES for file in (ROOT / package).rglob("*.py")):
        for node in ast.walk(ast.parse(file.read_text("utf-8"))):
            names = [alias.name for alias in node.names] if isinstance(node, ast.Import) else []
            yield from (
                name.partition(".")[0] for name in ([node.module] if isinstance(node, ast.ImportFrom) else names)
            )


def test_the_dependencies_are_what_the_code_imports():
    project, owners = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"], packages_distributions()
    extras = project["optional-dependencies"]
    used = {plain(owners[name][0]) for name in set(imported()) - {*PACKAGES, *sys.stdlib_module_names}}
    assert set(map(plain, project["dependencies"] + extras["poses"] + extras["viewer"])) == used | USED_WITHOUT_IMPORT
