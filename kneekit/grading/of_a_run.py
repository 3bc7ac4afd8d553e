"""A finished run as a grader: its preferred model, shown each knee as it was shown those that it learned from."""

from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from kneekit.config.errors import KneekitError
from kneekit.datasets.cropping import crop_like, is_crop, share_of
from kneekit.datasets.finder import Findings, Knee
from kneekit.datasets.pixels import shows_two_knees
from kneekit.datasets.preparation import prepare
from kneekit.grading.sights import REFUSED, Sight, sights_in
from kneekit.runs.folder import RunFolder
from kneekit.runs.fusing import combine
from kneekit.runs.results import StoredRun
from kneekit.stats.familiarity import Familiarity
from kneekit.stats.fusions import FEATURE_FUSION, FUSIONS

_UNKNOWN_CROP = (
    "a whole film, and this run has not recorded how its images were cropped. "
    "Open it once with `kneekit run` and its old flags, or grade without it"
)


class RunGrader:
    unfamiliar = "unlike the images that this run was trained on"

    def __init__(self, run: RunFolder | Path | str) -> None:
        self.run = StoredRun(run.path if isinstance(run, RunFolder) else run)
        if not self.run.exists:
            raise KneekitError(f"{run} is not a run folder: it has no run.json.")
        self.model = self.run.preferred
        if not self.run.backbones:
            raise KneekitError(f"{self.run.path} holds only predictions, and no network to grade with.")
        self.members = self.run.record.fusions.get(self.model, [self.model])
        self.best = self.members[0]
        self._names = [*self.members, *[self.model] * (self.model == FEATURE_FUSION)]
        for name in self._names:
            self.run.check("models", name)
        self._recipe, self._typical = self.run.recipe, self.run.typical_outline
        self._crop = self.run.record.data.crop
        self._familiarity = Familiarity.load(self.run.check("familiar", self.best))
        self.name = f"{self.run.name}/{self.model}"
        self.title = f"{self.run.label(self.model)} of the run {self.run.name}"
        self.heat_source = self.run.label(self.best)
        self.side = "right" if self._recipe.two_knees == "right" else "left"
        self.view_shape = self._recipe.height, self._recipe.width

    @cached_property
    def caveat(self) -> str:
        notes = [caveat.on_grades for caveat in self.run.all_caveats()]
        return "; ".join(
            filter(None, [*notes, "started from random weights" * self.run.has_random_weights(self.model)])
        )

    @cached_property
    def _networks(self) -> dict[str, Any]:
        return {name: self.run.model(name) for name in self._names}

    @cached_property
    def _inspectors(self) -> list[Any]:
        from kneekit.models.acceleration import Predictor
        from kneekit.models.anatomy import Anatomy

        return [Predictor(Anatomy(self._networks[member]).inspector()) for member in self.members]

    def frame(self, image: np.ndarray, knee: Knee | None = None) -> np.ndarray:
        if knee and self._crop and self._crop.is_tight and self._recipe.framing != "finder":
            image = crop_like(image, knee, self._crop)
        return prepare(image, self._recipe, self._typical, knee)

    def _as_one_picture(self, image: np.ndarray) -> list[Sight]:
        is_halved = self._recipe.framing == "edges" and shows_two_knees(*image.shape)
        return [Sight(view=self.frame(image), note="of two knees, the one on the picture's left" * is_halved)]

    def only_view(self, image: np.ndarray, findings: Findings) -> np.ndarray | None:
        """Of an image with one grade: just as in training, unless it is a whole film and those were not."""
        crop = self._crop
        if self._recipe.framing != "finder":
            if is_crop(image.shape, findings.knees) or (crop and not crop.is_tight):
                return self.frame(image)
            if not crop:
                return None
        return self.frame(image, findings.one_knee(image, self.side))

    def sights(self, image: np.ndarray, findings: Findings) -> list[Sight]:
        crop = self._crop
        if self._recipe.framing == "finder":
            return sights_in(image, findings, lambda knee: self.frame(image, knee))
        if not (findings.knees or (crop.is_usually_found if crop else findings.has_metal)):
            return self._as_one_picture(image)  # The finder may be blind to this run's kind of image.
        if crop and not crop.is_tight:
            return self._as_a_film(image, findings)
        if is_crop(image.shape, findings.knees):
            return sights_in(image, findings, lambda knee: self.frame(share_of(image, knee, findings.knees)))
        if not crop:
            return [
                Sight(knee, number, note=REFUSED + _UNKNOWN_CROP)
                for number, knee in enumerate(findings.knees, 1)
            ]
        return sights_in(image, findings, lambda knee: self.frame(image, knee), "cut out of a larger film")

    def _as_a_film(self, image: np.ndarray, findings: Findings) -> list[Sight]:
        """A run that learned from whole films has one grade for a film, and cannot say of which knee."""
        sights = sights_in(image, findings, lambda _: self.frame(image))
        if refused := [sight for sight in sights if sight.view is None]:
            return refused[:1]
        note = "one grade for the whole film, as in training"
        return sights if len(sights) == 1 else [replace(sights[0], knee=None, number=None, note=note)]

    def answer(self, views: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        flip_average = self._recipe.flip_average and self.model != FEATURE_FUSION
        answers, features, signatures = zip(
            *(one(views, flip_average) for one in self._inspectors), strict=True
        )
        strange = self._familiarity.strangeness(signatures[0]) > 1
        if self.model == FEATURE_FUSION:
            from kneekit.models.acceleration import predict

            answers = (predict(self._networks[self.model], np.hstack(features)),)
        elif self.model in FUSIONS:
            return *combine(self.run, self.model, self.members, np.stack(answers)), strange
        return answers[0], answers[0].argmax(axis=1), strange

    @cached_property
    def _anatomy(self) -> Any:
        from kneekit.models.anatomy import Anatomy

        return Anatomy(self._networks[self.best])

    def heat(self, views: np.ndarray, grades: np.ndarray) -> list[np.ndarray]:
        return list(self._anatomy.grad_cam(views, grades))
