"""The notebooks run, are fit to publish, and begin with a cell that installs the right things."""

import importlib.metadata
import importlib.util
import re
import subprocess
import sys
from importlib.machinery import ModuleSpec
from types import SimpleNamespace
from unittest import mock

import pytest

nbformat = pytest.importorskip("nbformat")
pytest.importorskip("nbclient")
pytest.importorskip("ipykernel")

from scripts.run_notebooks import NOTEBOOKS, ROOT, executed, faults, outputs  # noqa: E402

URL = "git+https://example.org/someone/jaxswarm.git"
INSTALLED = ModuleSpec("jaxswarm", None, origin="site-packages/jaxswarm/__init__.py")
CLONE_IN_WORKING_FOLDER = ModuleSpec("jaxswarm", None, is_package=True)

each_notebook = pytest.mark.parametrize("path", NOTEBOOKS, ids=lambda path: path.stem)


def code_cells(path):
    return [cell for cell in nbformat.read(path, as_version=4).cells if cell.cell_type == "code"]


def pictures(notebook):
    return sum(kind.startswith("image/") for output in outputs(notebook) for kind in output.get("data", {}))


@each_notebook
def test_notebook_runs(path):
    notebook = executed(path)
    assert faults(notebook) == []
    assert pictures(notebook) == pictures(nbformat.read(path, as_version=4)) > 0


@each_notebook
def test_saved_notebook_was_run_from_the_top_and_links_to_real_files(path):
    notebook, cells = nbformat.read(path, as_version=4), code_cells(path)
    assert [cell.execution_count for cell in cells] == list(range(1, len(cells) + 1))
    assert faults(notebook) == []
    prose = "\n".join(cell.source for cell in notebook.cells if cell.cell_type == "markdown")
    assert [link for link in re.findall(r"\]\(([^):]+)\)", prose) if not (path.parent / link).exists()] == []


def test_warnings_paths_and_bulk_are_faults():
    def faults_of(**output):
        cell = nbformat.v4.new_code_cell(outputs=[nbformat.v4.new_output("stream", **output)])
        return " ".join(faults(nbformat.v4.new_notebook(cells=[cell])))

    assert faults_of(text="fine") == ""
    assert "warned" in faults_of(name="stderr", text="careful")
    assert "path" in faults_of(text=str(ROOT / "study"))
    assert "limit" in faults_of(text="x" * 400_000)


def test_all_notebooks_begin_with_the_same_cell():
    assert len({re.sub(r"ALSO_NEEDED = .*", "", code_cells(path)[0].source) for path in NOTEBOOKS}) == 1


def first_cell(versions, *, found=None, source="", also=(), loaded=(), after=None, error=""):
    """Run the first cell on a pretended machine, and return what it asked pip for."""
    versions, asked = dict(versions), []

    def version(package):
        if package not in versions:
            raise importlib.metadata.PackageNotFoundError(package)
        return versions[package]

    def pip(command, **options):
        assert command[:5] == [sys.executable, "-m", "pip", "install", "--upgrade"]
        asked.extend(command[5:])
        versions.update(after or {})
        return SimpleNamespace(returncode=int(bool(error)), stderr=error)

    code = code_cells(NOTEBOOKS[0])[0].source.replace('SOURCE = ""', f"SOURCE = {source!r}")
    with (
        mock.patch.object(importlib.metadata, "version", version),
        mock.patch.object(importlib.util, "find_spec", {"jaxswarm": found}.get),
        mock.patch.object(subprocess, "run", pip),
        mock.patch.dict(sys.modules),
    ):
        sys.modules.pop("jax", None)
        sys.modules.update(dict.fromkeys(loaded, SimpleNamespace()))
        exec(code.replace("ALSO_NEEDED = []", f"ALSO_NEEDED = {list(also)!r}"), {})
        assert ("jax" in sys.modules) == ("jax" in loaded)
    return asked


@pytest.mark.parametrize("jax", ["0.10.0", "0.12.1.dev20270101", "1.0.0"])
def test_first_cell_leaves_a_working_installation_alone(jax):
    assert first_cell({"jax": jax, "diffrax": "0.7"}, found=INSTALLED, source=URL, also=["diffrax"]) == []


def test_first_cell_installs_only_what_is_missing():
    assert first_cell({"jax": "0.10.2"}, source=URL) == [URL]
    assert first_cell({"jax": "0.10.2"}, found=INSTALLED, also=["diffrax"]) == ["diffrax"]


@pytest.mark.parametrize(
    ("plugin", "extra"),
    [("jax-cuda12-plugin", "[cuda12]"), ("jax-cuda13-plugin", "[cuda13]"), ("libtpu", "[tpu]"), ("jaxlib", "")],
)
def test_first_cell_upgrades_an_old_jax_with_its_plugin(plugin, extra):
    asked = first_cell({"jax": "0.9.2", plugin: "0.9.2"}, source=URL, after={"jax": "0.12.0"})
    assert asked == [URL, f"jax{extra}>=0.10", "chex", "optax"]


@pytest.mark.parametrize("source", ["", "jaxswarm", "jaxswarm[sklearn]", "no/such/folder"])
def test_first_cell_never_asks_pypi_for_the_name(source, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with pytest.raises(RuntimeError, match="Set SOURCE"):
        first_cell({"jax": "0.10.2"}, source=source)


def test_first_cell_installs_a_clone_by_its_whole_path(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "jaxswarm").mkdir()
    asked = first_cell({"jax": "0.10.2"}, found=CLONE_IN_WORKING_FOLDER, source="jaxswarm")
    assert asked == [str(tmp_path.resolve() / "jaxswarm")]


def test_first_cell_asks_for_a_restart_when_the_old_jax_is_loaded():
    with pytest.raises(RuntimeError, match=r"old jax .* Restart"):
        first_cell({"jax": "0.7.2"}, found=INSTALLED, loaded=["jax"], after={"jax": "0.12.0"})


def test_first_cell_shows_why_pip_failed():
    with pytest.raises(RuntimeError, match="repository not found"):
        first_cell({"jax": "0.10.2"}, source=URL, error="repository not found")
