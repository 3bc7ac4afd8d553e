import numpy as np
import pandas as pd
import pytest
import scipy.stats
from hypothesis import given, settings
from hypothesis import strategies as st
from sklearn import metrics as sklearn_metrics

from kneekit import fusion
from kneekit.evaluation import metrics, results
from kneekit.steps.fusions import best_backbones, fuse
from tests.helpers import THREE, store_predictions


def noise(models, images, seed=0):
    return np.random.default_rng(seed).dirichlet(np.ones(5), size=(models, images))


@settings(derandomize=True, max_examples=30, deadline=None)
@given(models=st.integers(2, 5), seed=st.integers(0, 1000))
def test_votes_go_to_a_leader_under_both_tie_rules(models, seed):
    members = noise(models, 40, seed)
    shares, lowest = fusion.decision_fusion(members, "lowest")
    np.testing.assert_array_equal(lowest, scipy.stats.mode(members.argmax(-1)).mode)
    by_score = fusion.decision_fusion(members, "mean_score")[1]
    rows, means = np.arange(40), members.mean(axis=0)
    np.testing.assert_array_equal(shares[rows, by_score], shares.max(axis=1))
    assert (means[rows, by_score] >= means[rows, lowest]).all()


def test_out_of_fold_answers_never_saw_their_own_group():
    groups = np.arange(60) // 2
    members = np.broadcast_to(groups[None, :, None], (1, 60, 5))

    def learn(seen, grades):
        return lambda asked: np.isin(asked[0], seen)

    assert not fusion.out_of_fold(learn, members, np.arange(60) % 5, groups, seed=0).any()


def test_meta_fusion_copes_with_an_unseen_grade():
    probabilities = fusion.fit_meta(noise(2, 30), np.array([0, 1, 4] * 10))(noise(2, 8, seed=1))
    assert (probabilities > 0).all(axis=0).tolist() == [True, True, False, False, True]


def test_calibrated_fusion_turns_down_a_useless_member():
    members, grades = noise(2, 600), np.arange(600) % 5
    members[0] = 0.75 * members[0] + 0.25 * np.eye(5)[grades]
    calibrated = fusion.fit_calibrated(members[:, :300], grades[:300])(members[:, 300:])
    averaged = fusion.score_fusion(members[:, 300:])
    assert np.mean(calibrated.argmax(1) == grades[300:]) > np.mean(averaged.argmax(1) == grades[300:]) + 0.1


def test_scores_agree_with_scikit_learn():
    grades = np.random.default_rng(1).integers(5, size=200)
    probabilities = 0.8 * noise(1, 200)[0] + 0.2 * np.eye(5)[grades]
    predicted = probabilities.argmax(1)
    table = metrics.prediction_table(
        pd.DataFrame({"image": "x", "split": "test", "grade": grades}), probabilities
    )
    report = sklearn_metrics.classification_report(grades, predicted, output_dict=True)
    assert metrics.score(table) == pytest.approx(
        {
            "accuracy": report["accuracy"],
            "auc": sklearn_metrics.roc_auc_score(grades, probabilities, multi_class="ovr"),
            "precision": report["macro avg"]["precision"],
            "recall": report["macro avg"]["recall"],
            "f1": report["macro avg"]["f1-score"],
            "qwk": 1 - np.mean((grades - predicted) ** 2) / np.mean((grades[:, None] - predicted) ** 2),
            "mae": sklearn_metrics.mean_absolute_error(grades, predicted),
        }
    )
    assert metrics.per_grade(table).loc["weighted_avg", "f1"] == pytest.approx(
        report["weighted avg"]["f1-score"]
    )


def test_the_best_three_are_chosen_on_validation(make_run):
    run = make_run()
    store_predictions(run, "xception", {"val": -2, "test": 9}, seed=9)
    for seed, name in enumerate(THREE):
        store_predictions(run, name, {"val": 3, "test": 0}, seed)
    assert set(best_backbones(run)) == set(THREE)


def test_one_backbone_is_not_fused(make_run, capsys):
    run = make_run()
    store_predictions(run, THREE[0], 1, seed=0)
    fuse(run, "score_fusion")
    assert "fewer than two trained backbones" in capsys.readouterr().out
    assert run.finished() == [THREE[0]]


@pytest.mark.parametrize(("protocol", "ties"), [("published", "lowest"), ("clean", "mean_score")])
def test_each_protocol_fits_and_breaks_ties_its_own_way(make_run, protocol, ties):
    run = make_run(protocol=protocol)
    for seed, name in enumerate(THREE):
        store_predictions(run, name, 1, seed)
    fuse(run, "meta_fusion")
    fuse(run, "decision_fusion")
    members, fitted_on = best_backbones(run), "test" if protocol == "published" else "val"
    combine = fusion.fit_meta(run.probabilities(members, fitted_on), run.rows(fitted_on)["grade"].to_numpy())
    stored = run.probabilities(["meta_fusion"], "test")[0]
    np.testing.assert_allclose(stored, combine(run.probabilities(members, "test")), atol=1e-5)
    if protocol == "clean":  # Its validation answers are out of fold.
        in_sample = combine(run.probabilities(members, "val"))
        assert np.abs(run.probabilities(["meta_fusion"], "val")[0] - in_sample).max() > 0.02
    expected = fusion.decision_fusion(run.probabilities(members), ties)[1]
    assert run.predictions("decision_fusion")["predicted"].tolist() == expected.tolist()
    assert ("leaky" in results.score_table(run).columns.name) == (protocol == "published")
