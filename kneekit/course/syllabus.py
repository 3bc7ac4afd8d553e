"""Which lessons a run takes, what each leaves in the run folder, and what it was computed from."""

from pathlib import Path

from kneekit.config.backbones import BACKBONES
from kneekit.config.files import NOTEBOOKS
from kneekit.config.settings import Settings
from kneekit.runs.folder import RunFolder
from kneekit.stats.fusions import FUSIONS

LESSONS = sorted(path.stem for path in NOTEBOOKS.glob("[0-9][0-9]_*.ipynb"))
SPLIT_LESSON = "02_splits_and_leakage"
REPORT_LESSON = "16_replication_report"
# A lesson is named after the model that it makes. These two also make those that have no lesson.
FURTHER_BACKBONES_LESSON = "10_score_fusion"
FURTHER_FUSIONS_LESSON = "13_feature_fusion"
_BY_TOPIC = {lesson[3:]: lesson for lesson in LESSONS}
BACKBONE_LESSONS = [lesson for topic, lesson in _BY_TOPIC.items() if topic in BACKBONES]


def notebook_of(lesson: str) -> Path:
    return NOTEBOOKS / f"{lesson}.ipynb"


def lesson_of(model: str) -> str:
    return _BY_TOPIC.get(model, FURTHER_FUSIONS_LESSON if model in FUSIONS else FURTHER_BACKBONES_LESSON)


def stages(settings: Settings) -> tuple[list[str], list[str], list[str]]:
    """The lessons before the backbones', those of the chosen backbones, and the ones after."""
    chosen = [lesson for lesson in BACKBONE_LESSONS if lesson in map(lesson_of, settings.backbones)]
    first, last = (LESSONS.index(BACKBONE_LESSONS[at]) for at in (0, -1))
    # The lessons after the report use none of the run's models, so other runs need not repeat them.
    is_the_course = settings.dataset == "demo" and not settings.fold
    end = len(LESSONS) if is_the_course else LESSONS.index(REPORT_LESSON) + 1
    return LESSONS[:first], chosen, LESSONS[last + 1 : end]


def lessons_for(settings: Settings) -> list[str]:
    return [lesson for stage in stages(settings) for lesson in stage]


def products(run: RunFolder, settings: Settings, lesson: str) -> list[Path]:
    backbones = [name for name in settings.backbones if lesson_of(name) == lesson]
    fusions = [name for name in FUSIONS if lesson_of(name) == lesson and len(run.backbones) > 1]
    other = {SPLIT_LESSON: ["split.csv"], REPORT_LESSON: ["report.html", "metrics.csv"]}.get(lesson, [])
    return [
        *(run.file("predictions", name) for name in (*backbones, *fusions)),
        *(run.file("familiar", name) for name in backbones),
        *(run.path / name for name in other),
    ]


def basis(run: RunFolder, lesson: str) -> str:
    """Digests of the predictions that a lesson shows. Once they change, the executed lesson is out of date."""
    models = (
        run.finished()
        if lesson == REPORT_LESSON
        else run.backbones * (BACKBONE_LESSONS[-1] < lesson < REPORT_LESSON)
    )
    return ascii({name: run.digest(name) for name in models})
