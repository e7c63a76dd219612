"""What `run` and `report` do."""

from pathlib import Path
from typing import TextIO

from jaxswarm.cli import cluster, experiment, output
from jaxswarm.cli.cache import keep_compiled_programs
from jaxswarm.cli.schema import Configuration
from jaxswarm.cli.streams import note
from jaxswarm.problems.benchmarks import is_benchmark
from jaxswarm.studies.compare import compare
from jaxswarm.studies.study import Study

_REPORT = "report.html"


def run(configuration: Configuration, launch: cluster.Launch, style: str, stdout: TextIO) -> None:
    settings, methods = configuration.settings, experiment.methods(configuration)
    out = None if settings.out is None else _checked_folder(Path(settings.out).expanduser())
    keep_compiled_programs()
    share = cluster.join(launch, out)
    problems = experiment.problems(settings)
    try:
        study = compare(methods, problems, share=share, **experiment.options(settings))
    except KeyboardInterrupt as interrupt:
        if out is None:
            interrupt.add_note("With --out DIR, a run keeps its finished trials and can be resumed.")
        raise
    if out and launch != cluster.Launch() and (study.missing or not cluster.claim_report(out)):
        note(
            f"Process {share.number} of {share.of} has stored its share, and {study.missing:,} trials are not in {out} "
            "yet. The last process to finish reports. If one was lost, run the same command again."
        )
        return
    own = [(problem.name, problem.dim) for problem in problems if not is_benchmark(problem.fun)]
    output.show(study, style, stdout, best_of=own)
    if out:
        stored = Study.load(out)  # It has more trials than this run if an earlier one asked for more.
        _write_report(study if stored.trials == study.trials else stored, out)


def report(folder: Path, style: str, stdout: TextIO) -> None:
    study = Study.load(folder)
    output.show(study, style, stdout)
    if study.missing:
        note(f"{study.missing:,} trials are missing. Repeat the `jaxswarm run` command to finish the study.")
    _write_report(study, folder.expanduser())


def _checked_folder(out: Path) -> Path:
    if out.is_file():
        raise ValueError(f"{out} is a file, but --out needs a folder.")
    if (out / _REPORT).exists() and not (out / "manifest.json").exists():
        raise ValueError(f"{out} has a {_REPORT} that is not a study's, and it would be lost. Choose another folder.")
    return out


def _write_report(study: Study, folder: Path) -> None:
    note(f"Report: {study.report(folder / _REPORT)}")
