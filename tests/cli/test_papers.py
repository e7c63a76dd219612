"""Growing a study, and a paper's tables, from the command line."""

from pathlib import Path

import numpy as np

import jaxswarm as js

RUN = "run --function sphere --function ackley --dim 2 --trials 8 --max-evals 500 --out study"
VARIANT = "import jaxswarm as js\nmine = js.PSO(social={})\n"


def test_a_variant_is_added_mended_and_set_beside_a_paper(cli):
    Path("variant.py").write_text(VARIANT.format(0.0))
    assert cli(f"{RUN} --method pso").status == 0
    before = cli(f"{RUN} --method variant.py:mine --baseline pso --json").rows
    assert [row["outcome"] for row in before if row["method"] == "mine"] == ["loss", "loss"]

    Path("variant.py").write_text(VARIANT.format(1.49445))
    refused = cli(f"{RUN} --method variant.py:mine")
    assert refused.status == 1 and "redo" in refused.err
    after = cli(f"{RUN} --method variant.py:mine --redo mine --table mean_std --json").rows
    assert after[0]["mean"] == after[1]["mean"] == before[0]["mean"]

    Path("theirs.csv").write_text("method;function;dim;mean;std;runs\nold;sphere;2;1,5E+03;0,5;30\n")
    both = "report study theirs.csv --baseline mine --correction fdr"
    assert "budgets differ" in cli(f"{both} --max-evals 900").err
    table = cli(f"{both} --max-evals 500 --method mine --method old --format markdown --out merged").out
    assert "1.50E+03 ± 5.00E-01† −" in table and "false discovery" in table and "pso" not in table
    assert js.Study.load("merged").methods == ["mine", "old"] and Path("merged/report.html").exists()


def test_a_mistaken_table_is_refused_before_anything_runs(cli):
    for flags in ("--table meanstd", "--baseline nobody", "--correction sidak", "--table descriptive --baseline pso"):
        assert cli(f"{RUN} --method pso {flags}").status == 1 and not Path("study").exists()


def test_the_result_files_of_a_competition(cli):
    assert cli("run --method de --function cec2017-f1 --dim 10 --trials 2 --max-evals 5000 --out study").status == 0
    assert cli("report study --cec files --table score --json").rows[0]["score"] == 100
    assert np.loadtxt("files/cec2017/de_1_10.txt").shape == (14, 2)
