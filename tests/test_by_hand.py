"""The model that lesson 05 builds in its cells is the run's own, and no other gets its name."""

import nbformat
import numpy as np
import pytest

import kneekit
from kneekit import KneekitError
from kneekit.course.syllabus import notebook_of
from kneekit.runs.own_models import by_hand
from tests.helpers import contents, relative_error

keras = kneekit.import_keras()
pytestmark = pytest.mark.slow
NAME = "efficientnet_b0"
CELLS = [cell.source for cell in nbformat.read(notebook_of("05_efficientnet_b0"), as_version=4).cells]
STEPS = "\n".join(
    cell for cell in CELLS if any(mark in cell for mark in ("def new_backbone", "halvings = ", "AdamW("))
)
SMALL = {"from_scratch": "none", "override": "height=32,width=32,head_units=8,frozen_stages=4,batch_size=16"}


def as_in_the_lesson(run, right="", wrong=""):
    assert right in STEPS
    names = {"run": run, "keras": keras, "plots": kneekit.plots}
    exec(STEPS.replace(right, wrong), names)
    return {"model": names["model"], "callbacks": names["callbacks"]}


def test_it_resumes_and_ends_as_the_backbone_that_is_trained_by_name(make_run, monkeypatch):
    def stop(*_):
        raise KeyboardInterrupt

    run, named = make_run(**SMALL), make_run("named", **SMALL)
    mine = as_in_the_lesson(run)
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr("kneekit.runs.training.print_epoch", stop)
        run.train(NAME, **mine)
    run.train(NAME, **mine)
    named.train(NAME)
    assert run.predictions(NAME).equals(named.predictions(NAME))
    assert run.record.backbones == named.record.backbones

    # Opened again, a finished run hands its weights to the lesson's new model.
    again = as_in_the_lesson(named)
    named.train(NAME, **again)
    answers = run.predict(again["model"], run.arrays("val")[0])
    np.testing.assert_allclose(answers, run.probabilities(NAME, "val"), atol=1e-4)


@pytest.mark.parametrize(
    "parameters",
    [
        {"recipe": "paper", "protocol": "published", "override": "height=33,width=40"},
        {
            "recipe": "tuned",
            "from_scratch": "all",
            "override": "height=32,width=32,smote_target=1,frozen_stages=5",
        },
    ],
)
def test_the_lesson_builds_what_other_recipes_describe(make_run, parameters):
    run = make_run(**{"from_scratch": "none"} | parameters)
    mine = as_in_the_lesson(run)
    assert by_hand(run, NAME, mine["model"], None, mine["callbacks"]).design is None


@pytest.mark.parametrize(
    ("right", "wrong", "advice"),
    [
        ("Dropout(run.recipe.dropout", "Dropout(0.1", "'head_dropout' has rate=0.1 in place of 0.3"),
        ("[frozen_stages]", "[2]", "trainable=True in place of False"),
        ("warmup_target=rate", "warmup_target=0.5", "warmup_target=0.5"),
        ("TerminateOnNaN()", "EarlyStopping()", "it has EarlyStopping"),
        ('loss="categorical_crossentropy"', 'loss="mse"', "another loss"),
        ("weights=weights", "weights=None", "starts from other weights"),
        ('name="head_dropout")(x)', 'name="head_dropout")(x * 2)', "wired or called otherwise"),
    ],
)
def test_a_changed_model_must_take_another_name(make_run, right, wrong, advice):
    run = make_run(**SMALL)
    before = contents(run.path)
    with pytest.raises(KneekitError, match=f"{advice}.*a name of its own"):
        run.train(NAME, **as_in_the_lesson(run, right, wrong))
    assert contents(run.path) == before


@pytest.mark.parametrize(
    ("name", "title"), [(NAME, "EfficientNetB0"), ("efficientnetv2_b0", "EfficientNetV2B0")]
)
def test_the_file_for_keras_gives_the_kits_features_where_both_pad_alike(make_run, name, title):
    run = make_run(from_scratch="none", override="height=65,width=97")
    images = run.arrays("val")[0][:4]
    stock = getattr(keras.applications, title)(
        input_shape=(65, 97, 3), include_top=False, weights=run.keras_weights(name), pooling="avg"
    )
    features = stock(np.repeat(images[..., None], 3, axis=3).astype("float32"))
    assert relative_error(features, run.features(run.build(name), images)) < 1e-3
    with pytest.raises(KneekitError, match="has no RegNetY032"):
        run.keras_weights("regnety032")
