"""Finding and framing knees, on real films that the finder did not train on."""

import cv2
import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import kneekit
from kneekit import KneekitError
from kneekit.config.files import DATA
from kneekit.datasets.finder import leans_right
from kneekit.datasets.framing import frame_knee
from kneekit.datasets.pixels import cut_out
from tests.helpers import THREE, labelled_film, write_image

ONE, TWO = "N28.jpg", "OP14.jpg"


def assert_found(image, labels, scale=1.0, corner=(0, 0)):
    found = np.array([[knee.x, knee.y, knee.width] for knee in kneekit.find_knees(image)])
    expected = (labels - [*corner, 0]) * scale
    assert found.shape == expected.shape
    assert (abs(found - expected) < 0.12 * expected[:, 2:]).all()


@pytest.mark.parametrize("name", [ONE, TWO])
@pytest.mark.parametrize("scale", [0.25, 1, 2.5])
def test_knees_are_found_at_any_size(name, scale):
    film, labels = labelled_film(name)
    assert_found(cv2.resize(film, None, fx=scale, fy=scale, interpolation=cv2.INTER_AREA), labels, scale)


@pytest.mark.parametrize(("across", "down"), [(0.56, 0.3), (0.62, 0.62), (1.2, 0.5)])
def test_a_tight_crop_is_found_too(across, down):
    film, labels = labelled_film(ONE)
    x, y, width = labels[0]
    left, top = int(x - across * width), int(y - down * width)
    assert_found(
        film[top : int(y + down * width), left : int(x + across * width)], labels, corner=(left, top)
    )


def test_a_small_knee_on_a_large_blank_film_is_found():
    film, labels = labelled_film(ONE)
    assert_found(np.pad(film, ((2000, 600), (300, 2200))), labels, corner=(-300, -2000))


def test_a_negative_is_found_and_framed_with_bright_bone():
    film, _ = labelled_film(ONE)
    (plain,), (negative,) = kneekit.find_knees(film), kneekit.find_knees(255 - film)
    assert (plain.is_negative, negative.is_negative) == (False, True)
    frames = frame_knee(film, plain, 64, 112), frame_knee(255 - film, negative, 64, 112)
    assert np.corrcoef(*(frame.ravel() for frame in frames))[0, 1] > 0.9


def test_there_is_no_knee_where_there_is_none():
    film, labels = labelled_film(TWO)
    noise = np.random.default_rng(0).integers(0, 255, (300, 300), np.uint8)
    shafts = film[int(labels[:, 1].max() + labels[0, 2] / 2) :]
    for image in noise, noise[:1], noise[:, :1], noise[:1, :1], 0 * noise, shafts, film.T, film[::-1]:
        assert kneekit.find_knees(image) == []


@pytest.mark.parametrize("image", [np.zeros((9, 9)), np.zeros((9, 9, 3), np.uint8), "knee.png"])
def test_anything_but_a_grey_image_is_refused(image):
    with pytest.raises(KneekitError, match="8-bit grey"):
        kneekit.find_knees(image)


@settings(derandomize=True, deadline=None)
@given(st.lists(st.integers(0, 2), min_size=6, max_size=6))
def test_exactly_one_of_an_image_and_its_mirror_leans_right(values):
    image = np.array(values, np.uint8).reshape(2, 3)
    mirror = image[:, ::-1].copy()
    assert leans_right(image) + leans_right(mirror) == (not np.array_equal(image, mirror))


@pytest.mark.parametrize("step", [0.5, 1, 3.7])
def test_a_view_is_centred_where_it_was_asked_for(step):
    ramp = np.tile(np.arange(256, dtype=np.uint8), (256, 1))
    expected = 100.3 + step * (np.arange(20) - 9.5)
    np.testing.assert_allclose(cut_out(ramp, 100.3, 128, step, 8, 20)[4], expected, atol=1)
    np.testing.assert_allclose(cut_out(ramp.T.copy(), 128, 100.3, step, 20, 8)[:, 4], expected, atol=1)


def test_the_labels_are_split_by_film():
    labels = pd.read_csv(DATA / "films" / "knees.csv")
    assert labels.groupby("image")["split"].nunique().value_counts().to_dict() == {1: 169}
    assert labels["split"][labels["image"].isin([ONE, TWO])].unique().tolist() == ["test"]


@pytest.fixture
def as_films(knees, tmp_path):
    """The real knees, each somewhere on a larger film."""
    rng = np.random.default_rng(0)
    for path in knees.glob("*/*"):
        margins = rng.integers(50, 400, (2, 2))
        film = np.pad(kneekit.read_image(path), margins, "linear_ramp")
        write_image(tmp_path / "films" / path.relative_to(knees), film)
    return tmp_path / "films"


@pytest.mark.usefixtures("tiny_backbones")
def test_a_recipe_trains_on_whole_films_as_on_their_crops(make_run, knees, as_films):
    override = "height=32,width=64,framing=finder,clahe_clip=0"
    crops, films = (
        make_run(f"run of {path.name}", dataset=path, override=override, split=False)
        for path in (knees, as_films)
    )
    rows = films.with_split().rows("test")
    shown = [run.examples(rows).inputs.reshape(len(rows), -1) for run in (crops.with_split(), films)]
    assert np.median([np.corrcoef(*pair)[0, 1] for pair in zip(*shown, strict=True)]) > 0.9
    films.train(THREE[0])
    table = kneekit.grade(films, films.dataset.paths(rows["image"])).dropna(subset="grade")
    assert len(table) > 0.7 * len(rows)
    np.testing.assert_allclose(table["p0"], films.predictions(THREE[0], "test")["p0"][table.index], atol=1e-4)


def test_one_grade_for_two_knees_needs_a_rule_before_any_training(make_run, as_films):
    film, _ = labelled_film(TWO)
    write_image(as_films / "2Mild" / "both.png", film)
    run = make_run(dataset=as_films, override="framing=finder", split=False)
    with pytest.raises(KneekitError, match=r"more than one knee in 1 of .*both\.png.*two_knees=left"):
        run.with_split()
    assert not run.has_split
    run = make_run(
        dataset=as_films, override="framing=finder,two_knees=right,clahe_clip=0", split=False
    ).with_split()
    expected = frame_knee(film, kneekit.find_knees(film)[1], run.recipe.height, run.recipe.width)
    np.testing.assert_array_equal(run.prepare(film), expected)
