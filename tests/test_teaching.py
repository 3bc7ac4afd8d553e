"""The lessons as teaching material, read without executing them."""

import re
import symtable

import nbformat
import numpy as np
import pytest

import kneekit
from kneekit.cli import main
from kneekit.config.files import NOTEBOOKS
from kneekit.config.settings import Settings
from kneekit.course.upload import _show_each
from tests.helpers import ROOT, contents, tagged

LESSONS = {path.stem: nbformat.read(path, as_version=4) for path in sorted(NOTEBOOKS.glob("*.ipynb"))}
each_lesson = pytest.mark.parametrize("name", LESSONS)


@each_lesson
def test_a_lesson_opens_with_its_question_and_aims_and_ends_with_a_recap(name):
    cells = LESSONS[name].cells
    opening, closing = cells[0].source, cells[-1].source
    assert re.search(r"^\*\*.*\?\*\*$", opening, re.MULTILINE)
    assert (len(re.findall(r"^- ", opening, re.MULTILINE)), "*Needs: " in opening, "*Takes: " in opening) == (
        3,
        True,
        True,
    )
    assert "## Recap" in closing
    assert closing.count("<details>") >= 2


@each_lesson
def test_a_lesson_uses_only_the_public_names(name):
    code = "\n".join(cell.source for cell in LESSONS[name].cells if cell.cell_type == "code")
    assert not re.search(r"(from|import) kneekit\.", code)
    assert set(re.findall(r"\bkneekit\.(\w+)", code)) <= set(kneekit.__all__)
    assert set(re.findall(r"\bplots\.(\w+)", code)) <= set(kneekit.plots.__all__)


@each_lesson
def test_every_figure_has_alt_text(name):
    outputs = [output for cell in LESSONS[name].cells for output in cell.get("outputs", [])]
    alts = [
        output.metadata[kind]["alt"]
        for output in outputs
        for kind in output.get("data", {})
        if "image/" in kind
    ]
    assert alts
    assert min(map(len, alts)) > 15


@each_lesson
def test_no_cell_prints_the_kits_source_or_writes_to_the_run_in_an_exercise(name):
    assert not any("getsource" in cell.source for cell in LESSONS[name].cells)
    for tag in "exercise", "solution", "check":
        assert not any(
            re.search(r"\brun\.(train|fuse|add)\(", cell.source) for cell in tagged(LESSONS[name], tag)
        )


def test_the_glossary_names_lessons_that_use_its_terms():
    glossary = (ROOT / "docs" / "glossary.md").read_text(encoding="utf-8")
    entries = re.findall(r"(?m)^### (\w+).*\n.*\(([\d, ]+)\)$", glossary)
    assert len(entries) == glossary.count("###")
    texts = {
        name[:2]: " ".join(cell.source for cell in lesson.cells).lower() for name, lesson in LESSONS.items()
    }
    assert [
        term for term, where in entries if not any(term.lower()[:7] in texts[at] for at in where.split(", "))
    ] == []


def test_a_logarithmic_axis_has_plain_numbers():
    figure, axes = kneekit.plots.canvas()
    axes.semilogx([0.1, 10], [0, 1])
    kneekit.plots.picture(figure, "A line")
    assert {"0.1", "1", "10"} <= {label.get_text() for label in axes.get_xticklabels()}


def test_the_student_copy_lacks_only_solutions_and_outputs(tmp_path):
    assert (
        main(["init", str(tmp_path), "--student", "--repository", "https://example.org/a/kneekit.git@v1"])
        == 0
    )
    for name, lesson in LESSONS.items():
        copy = nbformat.read(tmp_path / "notebooks" / f"{name}.ipynb", as_version=4)
        assert [cell.id for cell in copy.cells] == [
            cell.id for cell in lesson.cells if cell not in tagged(lesson, "solution")
        ]
        assert not any(cell.get("outputs") or cell.get("execution_count") for cell in copy.cells)
        assert 'repository = "https://example.org/a/kneekit.git@v1"' in copy.cells[1].source


def test_init_copies_the_course_whole_and_never_over_anyones_work(tmp_path, capsys):
    assert main(["init", str(tmp_path)]) == 0
    copies = sorted((tmp_path / "notebooks").iterdir())
    assert [nbformat.read(path, as_version=4) for path in copies] == list(LESSONS.values())
    copies[0].unlink()
    before = contents(tmp_path)
    assert main(["init", str(tmp_path), "--student"]) == 1
    assert main(["init", str(tmp_path / "other"), "--repository", 'https://example.org/"; echo hello']) == 1
    assert contents(tmp_path) == before
    assert "already holds 01_dataset_eda.ipynb" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("typed", "reply"),
    [
        ('"0 1 2 3 4, 0 1 2 3 4"', "10 of 10 knees"),
        (
            "[1, 1, 2, 3, 0, 0, 1, 2, 3, 4]",
            "8 of 10 knees, and within one grade on 9.\nYour mean error is 0.5 grades",
        ),
        ('"012340123"', "Give ten grades"),
        ('"5123401234"', "Give ten grades"),
        ('"-1 1 2 3 4 0 1 2 3 4"', "Give ten grades"),
        ("[0.0, 1.0, 2.0, 3.0, 4.0]", "Give ten grades"),
    ],
)
def test_the_first_lesson_shows_the_experts_grades_only_for_ten_of_ones_own(capsys, typed, reply):
    (cell,) = [cell for cell in LESSONS["00_start_here"].cells if cell.source.startswith("my_grades")]
    exec(cell.source.replace('""', typed, 1), {"np": np, "re": re, "expert": np.arange(10) % 5})
    printed = capsys.readouterr().out
    assert reply in printed
    assert ("expert" in printed) == ("Give" not in reply)


@each_lesson
def test_no_cell_overwrites_a_parameter_which_would_open_another_run_when_cells_are_run_again(name):
    code = [cell.source for cell in LESSONS[name].cells[3:] if cell.cell_type == "code"]
    names = symtable.symtable("\n".join(code), name, "exec").get_symbols()
    assert {one.get_name() for one in names if one.is_assigned()} & Settings.model_fields.keys() == set()


@pytest.mark.parametrize("version", [7, 8])
def test_an_upload_reaches_the_function_as_a_file_that_is_deleted_afterwards(version, capsys):
    files = {"../knee.jpg": kneekit.sample_films()[0].read_bytes(), "notes.png": b"no picture"}
    as_sent = {
        7: {name: {"metadata": {}, "content": data} for name, data in files.items()},
        8: tuple({"name": name, "content": memoryview(data)} for name, data in files.items()),
    }
    seen = {}
    _show_each(lambda path: seen.update({path: kneekit.read_image(path).ndim}), as_sent[version])
    assert [(path.name, path.exists(), ndim) for path, ndim in seen.items()] == [("knee.jpg", False, 2)]
    assert "notes.png cannot be read" in capsys.readouterr().out


def test_the_upload_button_calls_the_function(monkeypatch):
    shown, seen = [], []
    monkeypatch.setattr("kneekit.course.upload.has_reader", lambda: True)
    monkeypatch.setattr("IPython.display.display", shown.append)
    kneekit.plots.upload(lambda path: seen.append(path.read_bytes()))
    file = {"name": "a.png", "type": "", "size": 1, "last_modified": 0, "content": memoryview(b"x")}
    shown[0].children[0].set_state({"value": [file]})
    assert seen == [b"x"]
