"""The checks accept what is right, refuse what is wrong with a hint, and give nothing away."""

import re

import nbformat
import numpy as np
import pytest
from sklearn.datasets import load_digits
from sklearn.model_selection import GroupKFold, StratifiedGroupKFold, cross_val_score
from sklearn.neighbors import KNeighborsClassifier

import kneekit
from kneekit.course.exercises import EXERCISES, _solution_source, feedback, solution
from kneekit.course.syllabus import LESSONS, notebook_of
from tests.helpers import call, tagged, write_image

NOTEBOOKS = {lesson[:2]: nbformat.read(notebook_of(lesson), as_version=4) for lesson in LESSONS}


def named(name, function):
    function.__name__ = name
    return function


@pytest.mark.parametrize("lesson", [f"{number:02}" for number in (*range(1, 16), 17, 18)])
def test_each_lesson_has_a_task_of_several_steps_and_nothing_is_solved_at_first(lesson):
    cells = NOTEBOOKS[lesson].cells
    assert any(cell.source.startswith("### Exercise") and "\n3. " in cell.source for cell in cells)
    names = [name for name, exercise in EXERCISES.items() if exercise["lesson"] == lesson]
    stubs, checks = (tagged(NOTEBOOKS[lesson], tag) for tag in ("exercise", "check"))
    assert len(names) >= 2
    for name, stub, check in zip(names, stubs, checks, strict=True):
        exec(stub.source, defined := {})
        assert feedback(defined[name]).startswith("Not solved yet")
        assert check.source.startswith(f"if check({name})")


@pytest.mark.parametrize("name", EXERCISES)
def test_the_solution_passes_and_each_slip_gets_its_own_hint(name):
    assert feedback(solution(name)) is None
    slips = EXERCISES[name]["slips"]
    assert len(slips) >= 3
    for slip in slips:
        assert all(piece in _solution_source(name)[1] for piece in slip["edit"][::2]), slip
        assert slip["hint"] in (feedback(solution(name, slip)) or "Correct.")


@pytest.mark.parametrize(
    ("name", "attempt", "advice"),
    [
        (
            "stretch_range",
            lambda pixels: (pixels - min(pixels)) / (max(pixels) - min(pixels)) * 255,
            "ValueError",
        ),
        ("stretch_range", lambda pixels: (pixels - pixels[0]) / (pixels[-1] - pixels[0]) * 255, "Hint"),
        ("accuracy_on_strangers", lambda reported, leaked: (reported - leaked) / leaked, "Of which images"),
        ("accuracy_on_strangers", lambda reported, leaked: "80%", "a str, is not of the form"),
        ("accuracy_on_strangers", lambda reported, leaked: 0.8, "not the solution's"),
        ("standardise", lambda train, held: (held - train.mean(0)) / held.std(0), "the held-out set's"),
        ("median_vote", lambda votes: votes[1], "second model's"),
        ("median_vote", lambda votes: votes.sort(axis=0) or votes[len(votes) // 2], "Work on a copy"),
        ("nearest_grade", lambda answers: np.ceil(answers @ np.arange(5)), "round up"),
        (
            "soften",
            lambda answers, temperature: answers**0.5 / (answers**0.5).sum(1)[:, None],
            "does not depend",
        ),
        ("blend", lambda first, second, share: first.mode(), "raised AttributeError"),
        ("grade_templates", lambda *_: np.zeros(3), r"has the shape \(3,\), and should have \(5,"),
        ("split_by_group", lambda grades, groups, seed: groups % 3, "its words are not exactly"),
    ],
)
def test_wrong_answers_get_advice_and_no_number_of_the_right_one(name, attempt, advice):
    said = feedback(named(name, attempt))
    assert re.search(advice, said)
    assert not re.search(r"\d\.\d\d", said.split("Hint")[0].split(" at `")[0])


def in_two_steps(grades, groups, seed):
    def split(count, rows):
        folds = StratifiedGroupKFold(count, shuffle=True, random_state=seed)
        return (rows[part] for part in next(folds.split(rows, grades[rows], groups[rows])))

    rest, test = split(5, np.arange(len(grades)))
    _, val = split(8, rest)
    return ["test" if at in test else "val" if at in val else "train" for at in range(len(grades))]


def with_the_copies_in_pairs(images, grades, groups):
    rows = np.stack([images, np.roll(images, 1, axis=2)], axis=1).reshape(2 * len(images), -1)
    scored = rows.astype(float), np.repeat(grades, 2)
    return cross_val_score(
        KNeighborsClassifier(1),
        *scored,
        groups=np.repeat(groups, 2),
        cv=GroupKFold(5, shuffle=True, random_state=0),
    ).mean()


def with_a_loop(first, second, groups, draws, rng):
    knees = [np.flatnonzero(groups == group) for group in np.unique(groups)]
    samples = (np.concatenate([knees[at] for at in rng.choice(len(knees), len(knees))]) for _ in range(draws))
    return [first[rows].mean() - second[rows].mean() for rows in samples]


def with_convolutions(maps, squeezed):
    layers = kneekit.import_keras().layers
    gate = layers.Conv2D(squeezed, 1)(layers.GlobalAveragePooling2D(keepdims=True)(maps))
    return maps * layers.Conv2D(maps.shape[-1], 1, activation="sigmoid")(layers.ReLU()(gate))


@pytest.mark.parametrize(
    ("name", "attempt"),
    [
        ("split_by_group", in_two_steps),
        ("honest_neighbour_score", with_the_copies_in_pairs),
        ("paired_bootstrap", with_a_loop),
        ("squeeze_and_excite", with_convolutions),
        ("median_vote", lambda votes: [sorted(knee)[len(knee) // 2] for knee in votes.T]),
    ],
)
def test_another_right_answer_is_accepted(name, attempt):
    assert feedback(named(name, attempt)) is None


def test_the_failed_case_can_be_had():
    said = feedback(attempt := named("soften", lambda answers, temperature: answers))
    answers, temperature = eval(
        re.search(r"kneekit\.example\(.*\)", said)[0], {"kneekit": kneekit, "soften": attempt}
    )
    assert not np.allclose(solution("soften")(answers, temperature), answers)
    with pytest.raises(kneekit.KneekitError, match="without calling it"):
        kneekit.check(answers)


ON_ITS_OWN = """
import sys
from pathlib import Path

keras.utils.set_random_seed(0)
model = fine_tune_folder(Path("digits"), (64, 64), keras.applications.EfficientNetB0, sys.argv[1])
assert "kneekit" not in sys.modules
print(model.history.history["val_accuracy"][-1])
"""


@pytest.mark.slow
def test_the_last_exercise_of_lesson_05_fine_tunes_on_other_images_without_the_kit(tmp_path, make_run):
    digits = load_digits(n_class=4)
    for at, (image, label) in enumerate(zip(digits.images[:240], digits.target, strict=False)):
        part = "val" if at >= 160 else "train"
        write_image(tmp_path / "digits" / part / str(label) / f"{at}.png", (15 * image).astype(np.uint8))
    (tmp_path / "mine.py").write_text(_solution_source("fine_tune_folder")[1] + ON_ITS_OWN)
    weights = make_run(from_scratch="none").keras_weights("efficientnet_b0")
    assert float(call(tmp_path, "mine", weights).stdout.split()[-1]) > 0.6  # Guessing gives 0.25.
