import json
import pickle
import shutil
import signal
import subprocess
import sys
import time
from dataclasses import replace
from pathlib import Path

import pytest
from pandas.testing import assert_frame_equal

import jaxswarm as js

ROOT = Path(__file__).parents[2]
SPHERE, RASTRIGIN = (js.benchmarks.get(name, 2) for name in ("sphere", "rastrigin"))


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def assert_same(first, second):
    assert_frame_equal(first.frame, second.frame, check_exact=True)
    assert_frame_equal(first.convergence(), second.convergence(), check_exact=True)


def test_more_trials_extend_a_study_and_a_repeat_runs_nothing(small, study, tmp_path):
    small(trials=7, out=tmp_path)
    begun = contents(tmp_path)
    assert_same(small(out=tmp_path), study)
    whole = contents(tmp_path)
    assert begun.items() < whole.items()
    assert small(out=tmp_path, problems=[RASTRIGIN, SPHERE]).summary().equals(js.Study.load(tmp_path).summary())
    assert contents(tmp_path) == whole
    assert len(small(trials=5, out=tmp_path).frame) == 20
    assert_same(js.Study.load(tmp_path), study)


def test_a_pickled_study_outlives_its_temporary_folder(small, study):
    assert_same(pickle.loads(pickle.dumps(small())), study)


def test_shares_of_any_counts_complete_a_study_with_nothing_doubled(small, study, tmp_path):
    first = small(out=tmp_path, share=(1, 3))
    assert 0 < first.missing < 80
    assert f"Unfinished: {first.missing} trials" in first.to_markdown()
    assert [small(out=tmp_path, share=(index, 2)).missing > 0 for index in (0, 1)] == [True, False]
    assert_same(js.Study.load(tmp_path), study)


def test_parts_that_overlap_count_once(small, study, tmp_path):
    small(trials=7, out=tmp_path / "short")
    shutil.copytree(study.save(tmp_path / "long"), tmp_path / "short", dirs_exist_ok=True)
    assert_same(js.Study.load(tmp_path / "short"), study)


def test_a_study_killed_and_run_again_equals_an_unbroken_one(small, tmp_path):
    script = (
        "import sys, jaxswarm as js; js.compare(js.PSO(particles=10), js.benchmarks.get('sphere', 2), "
        "trials=10**6, max_evals=1000, seed=3, out=sys.argv[1])"
    )
    with subprocess.Popen([sys.executable, "-c", script, tmp_path], cwd=ROOT) as process:
        deadline = time.monotonic() + 300
        while (
            len(list(tmp_path.glob("parts/m*.parquet"))) < 2 and process.poll() is None and time.monotonic() < deadline
        ):
            time.sleep(0.01)
        process.kill()
    assert process.returncode == -signal.SIGKILL
    survivors = len(js.Study.load(tmp_path).frame)
    assert 0 < survivors < 10**6
    settings = {"methods": js.PSO(particles=10), "problems": SPHERE, "trials": survivors + 100}
    assert_same(small(out=tmp_path, **settings), small(**settings))


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"seed": 4}, "seed is 3 there and 4 here"),
        ({"max_evals": 2000}, "max_evals is 1000 there"),
        ({"dtype": "float32"}, "dtype"),
        ({"tile": 2}, "tile"),
        ({"methods": {"calm": js.PSO(particles=10, social=1.0), "wild": "pso"}}, "calm's social"),
        ({"problems": [replace(SPHERE, fun=RASTRIGIN.fun), RASTRIGIN]}, "in sphere, fun"),
        ({"problems": [replace(SPHERE, space=[(-1, 1)] * 2), RASTRIGIN]}, "in sphere, the space of x changed"),
    ],
)
def test_other_settings_are_refused_and_change_nothing(small, study, tmp_path, change, message):
    before = contents(study.save(tmp_path))
    with pytest.raises(ValueError, match=message):
        small(out=tmp_path, **change)
    assert contents(tmp_path) == before


def test_a_damaged_part_is_named_and_is_recomputed_once_deleted(small, study, tmp_path):
    part = min(study.save(tmp_path).glob("parts/*"))
    part.write_bytes(part.read_bytes()[:500])
    with pytest.raises(ValueError, match=f"{part.name} cannot be read"):
        js.Study.load(tmp_path).summary()
    part.unlink()
    assert_same(small(out=tmp_path), study)


def test_folders_that_are_not_studies_of_this_release_say_so(small, study, tmp_path):
    with pytest.raises(FileNotFoundError, match="not a study"):
        js.Study.load(tmp_path)
    manifest = study.save(tmp_path) / "manifest.json"
    manifest.write_text(json.dumps(json.loads(manifest.read_text()) | {"version": 99}))
    with pytest.raises(ValueError, match="Upgrade jaxswarm"):
        js.Study.load(tmp_path)
    manifest.write_text('{"name": "a web app"}')
    with pytest.raises(ValueError, match="not a study's manifest"):
        small(out=tmp_path)
    manifest.unlink()
    with pytest.raises(ValueError, match="has results but no manifest"):
        small(out=tmp_path)


def test_a_study_stored_in_format_1_still_opens(tmp_path):
    """Never regenerate this folder. A new format gets a new one beside it."""
    study = js.Study.load(Path(__file__).with_name("format_1"))
    assert (study.methods, study.problems) == (["pso", "aio"], [("bbob-f3", 2)])
    assert (study.trials, study.missing) == (8, 0)
    assert study.summary()["median"].tolist() == pytest.approx([0.04789563133513752, 0.07264850491071684])
    assert study.report(tmp_path).read_text().count("<img") == 3
