import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
import pytest
import typer

import jaxswarm as js
from jaxswarm.cli.failures import reported

SMALL = "--method pso --dim 2 --particles 10 --trials 4 --max-evals 600"
OWN = """
import math
import jax.numpy as jnp
import jaxswarm as js

print("loaded")
CENTRE = jnp.array([-2.1, 0.3])

def bowl(x):
    print("traced")
    return jnp.sum((x - CENTRE) ** 2)

def plain(x):
    return math.hypot(x[0] + 2, x[1])

def broken(x):
    return {}["key"]

def vector(x):
    return x

def nothing(x):
    return math.nan

def rows(points):
    return abs(points + 2).sum(axis=1)

steps = js.Problem("steps", js.external(lambda p: abs(p["n"] - 3)), {"n": js.Int(0, 9)}, optimum=0)
number = 3
"""


@pytest.fixture(autouse=True)
def own(tmp_path):
    (tmp_path / "own.py").write_text(OWN)


def test_json_is_what_compare_gives(cli):
    (row,) = cli(f"run --function sphere {SMALL} --seed 3 --json").rows
    study = js.compare([js.PSO(particles=10)], [js.benchmarks.get("sphere", 2)], trials=4, max_evals=600, seed=3)
    expected = np.quantile(study.frame["error"], [0.5, 0.25, 0.75, 0, 1])
    assert [row[key] for key in ("median", "q1", "q3", "best", "worst")] == expected.tolist()
    assert [row[key] for key in ("method", "function", "dim", "trials", "nfev")] == ["pso", "sphere", 2, 4, 600]
    assert row["seconds"] > 0


def test_a_stored_study_is_reported_kept_and_guarded(cli):
    command = f"run --function sphere {SMALL} --out study"
    first = cli(command)
    assert first.status == 0 and "sphere, 2-D" in first.out and "report.html" in first.err
    report = Path("study/report.html")
    report.unlink()
    assert cli("report study").out == first.out
    assert "data:image/svg+xml" in report.read_text()

    before = {path: path.read_bytes() for path in Path("study").rglob("*.*")}
    refused = cli(f"{command} --seed 1")
    assert refused.status == 1 and "seed is 0 there and 1 here" in refused.err
    assert {path: path.read_bytes() for path in Path("study").rglob("*.*")} == before


@pytest.mark.parametrize(("style", "start"), [("csv", "method,"), ("markdown", "| problem"), ("latex", r"\begin")])
def test_formats(cli, style, start):
    assert cli(f"run --function sphere {SMALL} --format {style}").out.startswith(start)


def test_own_function_with_negative_bounds_keeps_its_prints_out_of_the_json(cli):
    outcome = cli(f"run --function own.py:bowl --bounds -5 -1e-1 {SMALL} --json")
    (row,) = outcome.rows
    assert "loaded" in outcome.err and "traced" in outcome.err
    np.testing.assert_allclose(row["x"], [-2.1, -0.1], atol=1e-2)
    # This close only if the file's constants were made in float64.
    assert row["best"] == row["fun"] == pytest.approx(np.sum((np.array(row["x"]) - [-2.1, 0.3]) ** 2), rel=1e-12)


def test_host_functions_and_problems(cli):
    functions = " ".join(f"--function own.py:{name}" for name in ("plain", "steps", "nothing"))
    outcome = cli(f"run {functions} --external --bounds -5 5 {SMALL} --json")
    plain, steps, nothing = outcome.rows
    np.testing.assert_allclose(plain["x"], [-2, 0], atol=0.02)
    assert (steps["x"], steps["success_rate"]) == ({"n": 3}, 1)
    assert (nothing["median"], nothing["failed"]) == (None, 4)
    assert "no finite, feasible value of nothing" in outcome.err
    assert outcome.err.count("loaded") == 1


def test_a_vectorized_function_from_toml(cli):
    Path("run.toml").write_text('functions = "own.py:rows"\nvectorized = true\nbounds = [-5, 5]')
    assert "x = [-" in cli(f"run run.toml {SMALL}").out


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("run missing.toml", "missing.toml: No such file"),
        ("run own.py", "--function file.py:name"),
        ("run --method anealed", "Did you mean 'annealed'"),
        ("run --function rastrign", "Did you mean 'rastrigin'"),
        ("run --function bbob-f25", "from 1 to 24"),
        ("run --trials -1", "--trials should be between 1 and"),
        ("run --max-evals 300,000", "--max-evals should be a number"),
        ("run --dtype float16", "--dtype should be 'float64' or 'float32'"),
        ("run --method auto --particles 5", "particles cannot be set for auto"),
        ("run --bounds -1 1", "only to a function of your own"),
        ("run --json --format csv", "Give one of them"),
        ("run --out own.py", "is a file"),
        ("run --function sphere --method pso --max-evals 3 --out study", "max_evals"),
        ("run --function sphere --method pso --particles 5e8 --max-evals 2e9 --out study", "too large for memory"),
        ("run --function own.py:bowl", "Add --bounds LOW HIGH"),
        ("run --function own.py:bowl --bounds 1 -1", "lower bound first"),
        ("run --function own.py:bowl --bounds -inf 1", "finite"),
        ("run --function own.py --bounds 0 1", "as file.py:name"),
        ("run --function gone.py:f --bounds 0 1", "no file gone.py"),
        ("run --function own.py:bowel --bounds 0 1", "Did you mean 'bowl'"),
        ("run --function own.py:number --bounds 0 1", "should be a function"),
        ("run --function own.py:plain --bounds 0 1", "add --external"),
        ("run --function own.py:vector --bounds 0 1", "shape (30,)"),
        ("run --function own.py:broken --bounds 0 1", "own.py, line 17: KeyError"),
        ("run --function own.py:broken --bounds 0 1 --external --out study", "own.py, line 17"),
        ("run --processes 2 --out study", "Give all of"),
        ("run --coordinator 127.0.0.1 --processes 2 --process-id 0 --out study", "HOST:PORT"),
        ("run --coordinator 127.0.0.1:1 --processes 2 --process-id 2 --out study", "between 0 and 1"),
        ("run --distributed", "need --out"),
        ("report .", "is not a study"),
    ],
)
def test_bad_input_gets_one_line_and_claims_no_folder(cli, line, message):
    outcome = cli(line)
    (error,) = outcome.err.removeprefix("loaded\n").splitlines()
    assert (outcome.status, outcome.out) == (1, "")
    assert error.startswith("Error: ") and message in error
    assert not Path("study/manifest.json").exists()


@pytest.mark.parametrize(
    ("source", "message"),
    [("def f(:", "line 1"), ("import not_installed", "bad.py, line 1: ModuleNotFound"), ("raise SystemExit", "ended")],
)
def test_a_file_that_cannot_be_loaded(cli, source, message):
    Path("bad.py").write_text(source)
    outcome = cli("run --function bad.py:f --bounds 0 1")
    assert outcome.status == 1 and message in outcome.err


def test_traceback_on_request(cli):
    with pytest.raises(KeyError):
        cli("run --function own.py:broken --bounds 0 1 --traceback")


def test_a_report_of_the_users_is_not_overwritten(cli):
    Path("report.html").write_text("mine")
    assert cli(f"run {SMALL} --out .").status == 1
    assert Path("report.html").read_text() == "mine"


def test_ctrl_c_says_how_to_go_on(cli):
    source = "import signal\ncalls = []\ndef f(x):\n    calls.append(x)\n"
    Path("stop.py").write_text(source + "    len(calls) == 900 and signal.raise_signal(signal.SIGINT)\n    return x[0]")
    outcome = cli(f"run --function stop.py:f --external --bounds 0 1 {SMALL} --out study --json")
    assert (outcome.status, outcome.out) == (130, "")
    assert outcome.err.startswith("Interrupted. ") and "resumes" in outcome.err and outcome.err.count("\n") == 1
    assert 0 < js.Study.load("study").missing < 4


@pytest.mark.skipif(sys.platform == "win32", reason="needs Unix signals")
def test_ctrl_c_in_the_middle_of_a_compile(start, tmp_path):
    (tmp_path / "stop.py").write_text(
        "import jax, os, signal, threading\n"
        "signal.signal(signal.SIGINT, signal.default_int_handler)\n"
        "slow = jax.jit(lambda x: [jax.numpy.sort(x + k) for k in range(60)]).lower(jax.numpy.ones(9))\n"
        "threading.Timer(0.05, os.kill, (os.getpid(), signal.SIGINT)).start()\n"
        "slow.compile()\n"
        "signal.pause()\n"
    )
    assert start("run --function stop.py:f")() == (130, "", "Interrupted.\n")


def test_help_imports_nothing_heavy():
    command = [sys.executable, "-X", "importtime", "-m", "jaxswarm", "run", "--help"]
    done = subprocess.run(command, capture_output=True, text=True, check=True, cwd=Path(__file__).parents[2])
    imported = {line.rpartition("|")[2].strip() for line in done.stderr.splitlines()}
    assert "--max-evals" in done.stdout and "typer" in imported
    assert not imported & {"jax", "numpy", "pandas", "scipy", "matplotlib"}


@pytest.mark.skipif(sys.platform == "win32", reason="prints through the C library of Unix")
def test_a_real_process_keeps_stdout_clean_and_caches_its_programs(start, tmp_path, user_cache):
    noise = "import atexit, ctypes, os\nos.system('echo child')\nctypes.CDLL(None).puts(b'from C')\n"
    (tmp_path / "own.py").write_text(OWN + noise + "atexit.register(print, 'at exit')")
    outcome = start(f"run --function own.py:bowl --bounds -5 5 {SMALL} --json")()
    assert outcome.rows[0]["best"] < 1e-3
    assert set(outcome.err.splitlines()) == {"loaded", "traced", "child", "from C", "at exit"}
    assert any((user_cache / "jaxswarm").iterdir())


def test_an_error_without_a_folder_keeps_the_finished_trials_in_a_new_one(tmp_path, monkeypatch, capsys):
    def breaks(fun, bounds, max_evals, seed):
        if fun(bounds[:, 0]) and len(bounds) == 3:
            raise OSError("out of licences")

    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    with pytest.raises(typer.Exit), reported(debug=False):
        js.compare(js.Outside("rival", breaks), [js.benchmarks.get("sphere", dim) for dim in (2, 3)], trials=2)
    (folder,) = tmp_path.glob("jaxswarm-study-*")
    assert f"out of licences The finished trials are kept in {folder}" in capsys.readouterr().err
    assert js.Study.load(folder).frame["dim"].tolist() == [2, 2]
