"""Run the whole course: check everything first, then execute the lessons in order."""

import time
from collections.abc import Callable
from functools import partial

from kneekit.config.settings import Settings
from kneekit.course.execution import execute, is_executed_copy
from kneekit.course.forecast import forecast
from kneekit.course.syllabus import basis, lessons_for, notebook_of, products
from kneekit.runs.folder import RunFolder
from kneekit.runs.mending import mend, set_aside
from kneekit.runs.run import Run
from kneekit.stats.fusions import FEATURE_FUSION

WHOLE_COURSE = "the course"
_PROGRESS_LINES = ("epoch ", "Fitting ", "Note: ")


def is_done(settings: Settings, lesson: str) -> bool:
    """Whether this very notebook ran to its end on today's models, and all that it made is still there."""
    run = RunFolder(settings.folder)
    return all(path.exists() for path in products(run, settings, lesson)) and is_executed_copy(
        run.file("notebooks", lesson), notebook_of(lesson), basis(run, lesson)
    )


def run_lesson(settings: Settings, lesson: str, progress: Callable[[str], None]) -> None:
    """Execute one lesson into its run folder, passing on its lines of progress."""
    run = RunFolder(settings.folder)
    # The runner has restarted already; a lesson that did so again would discard the lessons before it.
    parameters = settings.model_dump(mode="json") | {"out": str(run.path.resolve()), "restart": False}

    def on_line(line: str) -> None:
        if line.startswith(_PROGRESS_LINES):
            progress(line)

    with run.working_on(lesson):
        executed = run.file("notebooks", lesson)
        execute(notebook_of(lesson), executed, parameters, on_line, partial(basis, run, lesson))


def prepare_folder(run: Run) -> None:
    """Claim the folder, and clear the way for whatever in it must be made again."""
    run.start(run.settings.restart)
    if run.has_split:
        mend(run, [*run.settings.backbones, FEATURE_FUSION])
        if run.finished():
            run.refresh_metrics()
    report = run.path / "report.html"
    if report.exists() and not report.read_bytes().rstrip().endswith(b"</html>"):
        set_aside(run, [report], f"{report} is cut short, and will be made again.")


def run_course(settings: Settings) -> Run:
    """Execute each lesson that this run has not finished."""
    run = Run(settings)
    settings = run.settings
    run.check_ready(*settings.backbones)
    with run.working_on(WHOLE_COURSE):
        prepare_folder(run)
        print(f"{run}\nFolder: {run.path}", flush=True)
        todo = lessons_for(settings)
        if untrained := [name for name in settings.backbones if not run.finished([name])]:
            print(
                forecast(run, untrained, [lesson for lesson in todo if not is_done(settings, lesson)]),
                flush=True,
            )
        for number, lesson in enumerate(todo, start=1):
            heading = f"[{number:2}/{len(todo)}] {lesson}"
            if is_done(settings, lesson):
                print(f"{heading}: done before", flush=True)
                continue
            print(heading, flush=True)
            started = time.perf_counter()
            run_lesson(settings, lesson, lambda line: print(f"        {line}", flush=True))
            print(f"        finished in {time.perf_counter() - started:.0f} s", flush=True)
    print(f"\n{run.scores(split='test')}\n\nReport: {run.path / 'report.html'}")
    return run
