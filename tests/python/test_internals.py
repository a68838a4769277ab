"""What et_replay._internals relies on of each private name, so that a new PyTorch fails here first.

Each contract runs in a forked process, since most change PyTorch for good.
"""

import ast
import re
import subprocess
import sys
from pathlib import Path

import pytest

import et_replay

PACKAGE = Path(et_replay.__file__).parent
CONTRACTS = Path(__file__).parent / "jobs" / "contracts.py"


def private_names(file):
    """Those that start with an underscore, and are not the file's, the package's or Python's."""
    tree = ast.parse(file.read_text())
    own = {node.name for node in ast.walk(tree) if isinstance(node, ast.FunctionDef)}
    names = set()
    for node in ast.walk(tree):
        if isinstance(node, ast.Attribute):
            if ast.unparse(node.value) not in ("self", "cls", "os", "sys"):
                names.add(node.attr)
        elif isinstance(node, ast.ImportFrom) and node.level == 0:
            names.update(node.module.split("."), (each.name for each in node.names))
        elif isinstance(node, ast.Import):
            names.update(part for each in node.names for part in each.name.split("."))
        elif isinstance(node, ast.keyword):
            names.add(node.arg or "")
        elif isinstance(node, ast.Constant) and isinstance(node.value, str):
            names.add(node.value.partition("/")[0])
    return {name for name in names - own if re.fullmatch(r"_[a-zA-Z]\w*", name)}


def contracts():
    tree = ast.parse(CONTRACTS.read_text())
    return {
        node.name: ast.get_docstring(node)
        for node in tree.body
        if isinstance(node, ast.FunctionDef) and node.name.startswith("check_")
    }


def test_only_one_module_has_private_names():
    files = {*PACKAGE.glob("*.py"), *PACKAGE.glob("*/*.py")} - {PACKAGE / "_internals.py"}
    assert len(files) > 20
    found = {(file.name, name) for file in files for name in private_names(file)}
    operators = {"_thnn_fused_gru_cell", "_thnn_fused_gru_cell_backward"}
    assert {each for each in found if each[1] not in {*operators, "_resources"}} == set()


def test_each_private_name_has_a_contract():
    covered = set(re.findall(r"\w+", " ".join(contracts().values())))
    names = private_names(PACKAGE / "_internals.py")
    assert len(names) > 50
    assert names - covered == set()


@pytest.fixture(scope="module")
def faults(tmp_path_factory):
    folder = tmp_path_factory.mktemp("contracts")
    subprocess.run([sys.executable, "-B", CONTRACTS], cwd=folder, check=True)
    return folder


@pytest.mark.parametrize("name", contracts())
def test_pytorch_keeps_its_contract(faults, name):
    fault = (faults / name).read_text()
    assert fault == "", f"PyTorch has changed one of: {contracts()[name]}\n\n{fault}"
