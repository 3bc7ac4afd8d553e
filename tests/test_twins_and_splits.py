import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from kneekit.datasets import leaked, make_split, open_dataset, stretch, survey, texture, twins
from kneekit.datasets.phantom import Anatomy, draw_knee
from kneekit.datasets.split import SHARES, deal_groups
from kneekit.errors import KneekitError


def search(images):
    coarse, spectra = map(np.stack, zip(*map(twins.twin_clues, images), strict=True))
    return twins.find_twins(coarse, spectra, pd.Series(range(len(images))))


def pairs(table):
    return set(zip(table["first"], table["second"], strict=True))


def test_mirrored_inverted_regraded_and_moved_copies_are_twins():
    rng = np.random.default_rng(0)
    knees = [stretch(draw_knee(Anatomy.at(2), rng)) for _ in range(30)]
    darker, moved = (
        stretch((knees[2] / 255) ** 1.6),
        np.pad(knees[3], 9, mode="edge")[
            :160,
            14:174,
        ][:, ::-1],
    )
    found = search([*knees, knees[0][:, ::-1], 255 - knees[1], darker, moved])
    found = found[found["texture"] >= twins.PLAIN_COPY]
    assert pairs(found) == {(0, 30), (1, 31), (2, 32), (3, 33)}
    assert found["mirrored"].tolist() == [True, False, False, True]
    assert (found["correlation"][2:] < twins.CERTAIN).all()  # Only their texture gave these away.


def test_the_blocked_search_finds_every_pair_that_brute_force_does(monkeypatch):
    monkeypatch.setattr(twins, "_BLOCK", 16)
    rng = np.random.default_rng(0)
    coarse = rng.normal(size=(3, 32, 32))[rng.integers(3, size=60)] + rng.normal(0, 0.07, (60, 32, 32))
    coarse[::2] = coarse[::2, :, ::-1]
    both = np.corrcoef(coarse.reshape(60, -1), coarse[:, :, ::-1].reshape(60, -1))
    alike = np.triu(np.maximum(both[:60, :60], both[:60, 60:]) >= 0.995, 1)
    assert 50 < alike.sum() < 550  # The threshold cuts through the copies.
    unrelated_textures = np.stack([texture.spectrum(image) for image in rng.integers(0, 255, (60, 96, 96))])
    found = pairs(twins.find_twins(coarse, unrelated_textures, pd.Series([None] * 60)))
    assert found >= set(zip(*np.nonzero(alike), strict=True))
    assert min(max(both[a, b], both[a, 60 + b]) for a, b in found) > 0.9949


def test_look_alike_knees_without_patient_ids_do_not_chain_into_one_group(phantoms):
    dataset = open_dataset(str(phantoms))
    dataset.table["patient"] = None
    assert 2 <= survey(dataset).files["group"].value_counts().max() <= 4


def test_groups_chain_through_twins_and_patients():
    groups = twins.link_groups(
        pd.DataFrame({"first": [1], "second": [2]}), pd.Series(["a", "a", "b", "b", None, None])
    )
    assert groups.tolist() == [0, 0, 0, 0, 1, 2]


@settings(derandomize=True, max_examples=40, deadline=None)
@given(seed=st.integers(0, 1000), count=st.integers(400, 900), group_size=st.integers(1, 4))
def test_dealing_keeps_groups_whole_and_shares_close(seed, count, group_size):
    rng = np.random.default_rng(seed)
    grades, groups = rng.integers(5, size=count), rng.integers(count // group_size, size=count)
    split = pd.Series(deal_groups(grades, groups, SHARES, seed))
    assert (split.groupby(groups).nunique() == 1).all()
    shares = pd.crosstab(grades, split, normalize="index")
    assert (shares - pd.Series(SHARES)).abs().max(axis=None) < 0.05


def test_clean_leaks_nothing_where_published_does(surveyed):
    clean, published = (make_split(surveyed.files, protocol, 0) for protocol in ("clean", "published"))
    assert (clean.groupby("group")["split"].nunique() == 1).all()
    assert not leaked(clean).any()
    assert leaked(published).any()
    assert published["split"].value_counts(normalize=True).round(1).to_dict() == {"train": 0.8, "test": 0.2}
    assert not clean.equals(make_split(surveyed.files, "clean", 1))


def test_a_given_split_is_kept_and_its_leaks_repaired(surveyed):
    files = surveyed.files.assign(given_split=make_split(surveyed.files, "clean", 5)["split"])
    assert make_split(files, "clean", 0)["split"].tolist() == files["given_split"].tolist()
    leaker = files.index[(files["given_split"] == "test") & files.duplicated("group")][0]
    files.loc[leaker, "given_split"] = "train"
    assert set(files["image"]) - set(make_split(files, "clean", 0)["image"]) == {files["image"][leaker]}
    assert make_split(files, "published", 0)["split"].tolist() == files["given_split"].tolist()


def test_a_missing_validation_set_comes_out_of_training(surveyed):
    given_split = make_split(surveyed.files, "clean", 5)["split"].replace("val", "train")
    split = make_split(surveyed.files.assign(given_split=given_split), "clean", 0)
    assert set(split["split"][given_split == "train"]) == {"train", "val"}
    assert (split["split"][given_split == "test"] == "test").all()


def test_a_missing_grade_is_named(surveyed):
    with pytest.raises(KneekitError, match="4 severe"):
        make_split(surveyed.files.query("grade < 4"), "clean", 0)
