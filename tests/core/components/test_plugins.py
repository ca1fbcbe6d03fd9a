import ast
import os
import subprocess
import sys

import attrs
import numpy as np
import pytest

import topiclens
import topiclens.testing
from helpers import (
    PLUGIN_SOURCE,
    ROOT,
    TEXTS,
    explain,
    install_package,
    make_linear_model,
    write_file,
    write_project,
)
from topiclens import Explanation, TopiclensError, Traits, toolkit
from topiclens.components.registry import Registry


def list_imports(directory):
    for path in (ROOT / directory).rglob("*.py"):
        for node in ast.walk(ast.parse(path.read_text(encoding="utf-8"))):
            if isinstance(node, ast.Import):
                yield from ((alias.name, None) for alias in node.names)
            elif isinstance(node, ast.ImportFrom):
                yield from ((node.module, alias.name) for alias in node.names)


def test_the_core_imports_no_plugin_and_no_model_library():
    imported = {module.partition(".")[0] for module, _ in list_imports("core")}
    assert "pluggy" in imported
    assert not imported & {
        "topiclens_plugins",
        "torch",
        "transformers",
        "sklearn",
        "shap",
        "tomotopy",
    }


def test_plugins_use_only_the_public_api():
    imported = {
        pair for pair in list_imports("plugins") if pair[0].partition(".")[0] == "topiclens"
    }
    assert {module for module, _ in imported} == {
        "topiclens",
        "topiclens.testing",
        "topiclens.toolkit",
    }
    assert {name for _, name in imported} <= {
        None,
        "toolkit",
        *topiclens.__all__,
        *topiclens.testing.__all__,
        *toolkit.__all__,
    }
    assert all(getattr(topiclens, name) is not None for name in topiclens.__all__)


@pytest.mark.parametrize("arguments", [["--help"], ["compare", "--help"], ["plugins", "list"]])
def test_help_and_plugin_list_import_no_slow_library(arguments):
    command = [sys.executable, "-X", "importtime", "-m", "topiclens", *arguments]
    process = subprocess.run(command, capture_output=True, text=True, check=True)
    imported = {line.rpartition("|")[2].strip() for line in process.stderr.splitlines()}
    assert "pluggy" in imported
    assert not imported & {"torch", "transformers", "numpy", "pandas"}


@pytest.mark.parametrize("entry", Registry().entries, ids=lambda entry: entry.component.name)
def test_every_built_in_is_a_described_frozen_keyword_only_class(cli, entry):
    status, output, _ = cli("plugins", "describe", entry.kind, entry.component.name)
    assert status == 0
    assert attrs.inspect(entry.load_class()).is_frozen
    for field in filter(lambda field: field.init, attrs.fields(entry.load_class())):
        assert field.kw_only
        assert field.metadata["help"] in output


def test_editing_a_plugin_file_invalidates_the_cache():
    for offset in (0, 1):
        write_file("mine.py", f"OFFSET = {offset}\n{PLUGIN_SOURCE}")
        result = explain(
            make_linear_model(), plugin="mine.py", attribution="length", set={"length.scale": 2}
        )
        assert result.local(4).words[0] == ("Cold", 8 + offset)


def test_broken_plugin_does_not_affect_other_plugins(cli, monkeypatch):
    sources = {
        "good": f"OFFSET = 0\n{PLUGIN_SOURCE}",
        "crashes": "import not_installed",
        "misspelt": "import topiclens\n@topiclens.hookimpl\ndef topiclens_topic(): return []",
        "twin": PLUGIN_SOURCE.replace('"length"', '"occlusion"'),
    }
    for name, source in sources.items():
        install_package(name, {f"{name}_plugin.py": source}, f"{name}_plugin")
    monkeypatch.syspath_prepend(os.path.abspath("site"))
    output = cli("plugins", "list")[1]
    for expected in (
        "[good 2]",
        "crashes is broken: ModuleNotFoundError",
        "unknown hook 'topiclens_topic'",
    ):
        assert expected in output
    assert cli("compare", *write_project(), "--attribution", "length")[0] == 0
    assert (
        "Rename or remove one" in cli("compare", *write_project(), "--attribution", "occlusion")[2]
    )


@pytest.mark.parametrize(
    ("results", "message"),
    [
        (lambda words: [], "no explanation"),
        (lambda words: [(0, Explanation(np.ones((words + 1, 2)), [0, 0], [1, 1]))], "shapes"),
        (lambda words: [(0, Explanation(np.full((words, 2), np.nan), [0, 0], [1, 1]))], "NaN"),
        (lambda words: {}["key"], "KeyError"),
    ],
)
def test_error_for_invalid_output_names_the_component(results, message):
    @attrs.frozen(kw_only=True)
    class Faulty:
        traits = Traits()

        def attribute(self, model, items):
            return results(len(items[0].text))

    with pytest.raises(TopiclensError, match=f"'Faulty'.*{message}"):
        explain(make_linear_model(), TEXTS[:1], attribution=Faulty())
