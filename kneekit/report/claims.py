"""A verdict on each of the paper's main claims, by two fixed rules."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import pandas as pd

from kneekit.config.backbones import PAPER_BACKBONES
from kneekit.report.paper import follows_the_paper, load_table, paper_dataset, paper_scores
from kneekit.runs.results import StoredRun, model_title
from kneekit.stats.fusions import FUSIONS
from kneekit.stats.intervals import Interval, with_interval
from kneekit.stats.measures import Estimate

REPLICATED, NOT_REPLICATED, CANNOT_TELL = "replicated", "not replicated", "cannot tell"
TOLERANCE = 0.03


def judge_accuracy(claimed: float, ours: Interval) -> str:
    """Replicated if we fall at most 3 points short; not, if we fall further and our whole interval is below."""
    value, _, high = ours
    if round(claimed - value, 6) <= TOLERANCE:
        return REPLICATED
    return NOT_REPLICATED if high < claimed else CANNOT_TELL


def judge_lead(claimed: float, ours: Interval) -> str:
    """Replicated if our whole interval is above zero; otherwise not, if all of it is below the claimed lead."""
    _, low, high = ours
    if low > 0:
        return REPLICATED
    return NOT_REPLICATED if high < claimed else CANNOT_TELL


class Claim(NamedTuple):
    text: str
    claimed: float
    ours: Interval | None
    needs: Sequence[str]  # the backbones without which the run does not test it
    is_lead: bool = False


def headline_fusion(dataset: str) -> str:
    return str(paper_scores(dataset)["accuracy"].filter(FUSIONS).idxmax())


def _lead_over_other_backbones(run: StoredRun, model: str) -> Interval | None:
    others = [name for name in run.ranked() if name != model]
    if not (others and run.finished([model])):
        return None
    return with_interval((run.resampled(model) - run.resampled(others[0]))["accuracy"])


def _claims(run: StoredRun, dataset: str) -> Iterator[Claim]:
    claimed, table = paper_scores(dataset)["accuracy"], run.intervals()
    trio = list(claimed.filter(PAPER_BACKBONES).nlargest(3).index)
    headline, ours = headline_fusion(dataset), table["accuracy"]
    fusion, best = model_title(headline), model_title(trio[0])
    if run.record.settings.protocol.is_leaky:
        yield Claim(f"{best} reaches its accuracy", claimed[trio[0]], ours.get(trio[0]), trio[:1])
        for model in "score_fusion", "meta_fusion":
            text = f"{model_title(model)} reaches its accuracy"
            yield Claim(text, claimed[model], ours.get(model), trio)
        gain, lead = claimed[headline] - claimed[trio[0]], claimed[trio[0]] - claimed[trio[1]]
        yield Claim(
            f"{fusion} beats the best backbone", gain, table["accuracy gain"].get(headline), trio, True
        )
        yield Claim(
            f"{best} is the best backbone",
            lead,
            _lead_over_other_backbones(run, trio[0]),
            list(PAPER_BACKBONES),
            True,
        )
        return
    yield Claim(
        f"{fusion}'s accuracy holds without leaks (our reading)", claimed[headline], ours.get(headline), trio
    )
    prior = load_table("paper/prior_work").query("study != 'Current research'")
    if (prior["dataset"] == dataset).any():
        rival = prior["accuracy"][prior["dataset"] == dataset].max()
        ahead = tuple(number - rival for number in ours[headline]) if headline in ours else None
        yield Claim(f"{fusion} beats the prior work in Table 8", claimed[headline] - rival, ahead, trio, True)


def _verdict(run: StoredRun, claim: Claim) -> str:
    pretrained = [name for name in run.backbones if not run.has_random_weights(name)]
    if missing := [model_title(name) for name in claim.needs if name not in pretrained]:
        return f"{CANNOT_TELL}: the run has no pretrained {' or '.join(missing)}"
    if claim.ours is None:
        return f"{CANNOT_TELL}: not run"
    verdict = (judge_lead if claim.is_lead else judge_accuracy)(claim.claimed, claim.ours)
    reason = "holds both zero and the paper's lead" if claim.is_lead else "holds the paper's figure"
    return f"{verdict}: our interval {reason}" if verdict == CANNOT_TELL else verdict


def verdicts(runs: Sequence[StoredRun]) -> pd.DataFrame:
    """A row for each claim that each run bears on. Only the paper's unchanged recipe on its own data does."""
    rows = [
        (
            run.title,
            claim.text,
            # Two decimals, or a gap of 3.03 would seem to meet the rule.
            Estimate(measure := "accuracy" + " gain" * claim.is_lead, claim.claimed, digits=2),
            Estimate(measure, *claim.ours, digits=2) if claim.ours else "–",
            _verdict(run, claim),
        )
        for run in runs
        if follows_the_paper(run)
        for claim in _claims(run, str(paper_dataset(run)))
    ]
    return pd.DataFrame(rows, columns=["run", "claim", "paper", "ours", "verdict"]).set_index(
        ["run", "claim"]
    )
