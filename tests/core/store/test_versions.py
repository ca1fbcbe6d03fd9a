"""Stored values stay valid after any edit of a built-in that does not increment its version."""

import json
import os
import shutil
import subprocess
import sys

import numpy as np
import pytest

import stored_values
from helpers import ROOT, require_gensim, write_project

RECORDED = json.loads(stored_values.RECORD.read_text())


@pytest.mark.parametrize("key", RECORDED)
def test_values_change_only_with_their_version(key):
    kind, name = key.split()
    if name == "mallet" and not (shutil.which("mallet") or os.environ.get("CI")):
        pytest.skip("MALLET is not on the PATH")
    if name == "gensim":
        require_gensim()
    np.testing.assert_allclose(
        stored_values.compute_values(kind, name),
        RECORDED[key]["values"],
        atol=stored_values.TOLERANCES[kind],
        err_msg="increment its version in registry.toml, then run tests/stored_values.py",
    )


def test_every_version_has_recorded_values():
    recorded = {key: entry["version"] for key, entry in RECORDED.items()}
    assert recorded == stored_values.get_versions(), "run tests/stored_values.py"


def test_editing_a_reporter_does_not_invalidate_stored_attributions(cli):
    shutil.copytree(ROOT / "plugins", "copy/plugins")
    shutil.copy(ROOT / "registry.toml", "copy")
    with open("copy/plugins/topiclens_plugins/reporter/terminal/component.py", "a") as file:
        file.write("# edited\n")
    arguments = ["compare", *write_project()]
    assert cli(*arguments, "--report", "terminal")[0] == 0
    process = subprocess.run(
        [sys.executable, "-m", "topiclens", *arguments, "--dry-run"],
        env=os.environ | {"PYTHONPATH": os.pathsep.join(["copy/plugins", *sys.path])},
        capture_output=True,
        text=True,
    )
    assert "6 of them already stored" in process.stdout
