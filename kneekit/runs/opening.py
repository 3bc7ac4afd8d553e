"""A run with its settings and images: claim its folder, keep its split, and hand out its examples."""

import hashlib
import platform
from contextlib import suppress
from functools import cached_property
from typing import Self

import numpy as np
import pandas as pd
from joblib import cpu_count

from kneekit.config.backbones import BACKBONES
from kneekit.config.environment import versions
from kneekit.config.errors import DamagedError, KneekitError, note, option, uses_flags
from kneekit.config.files import write_table
from kneekit.config.recipe import Recipe
from kneekit.config.settings import Settings
from kneekit.datasets.balance import smote_counts
from kneekit.datasets.cropping import Crop, usual_crop
from kneekit.datasets.dataset import DEMO_CREDIT, open_dataset
from kneekit.datasets.preparation import Examples, check_knees, load_examples, training_outline
from kneekit.datasets.split import make_split
from kneekit.datasets.survey import Survey, survey
from kneekit.runs.identity import changed_data, changed_settings, changed_weights, place, recipe_meant
from kneekit.runs.leaks import NAMELESS, Caveat, caveats_of, patients_in
from kneekit.runs.mending import restart_run
from kneekit.runs.record import ALL_MODELS, RANDOM, Columns, Data, Record, StoredSettings
from kneekit.runs.results import StoredRun
from kneekit.runs.source import remember_images
from kneekit.runs.weights import Weights, fetch

CROP_SAMPLE = 15
PREVIEW_IMAGES = 256
PREVIEW_MOMENTUM = 0.5
_PICTURES = (".png", ".jpg", ".jpeg", ".tif", ".tiff", ".bmp")


def _way_out() -> str:
    where = " where the split is made" * (not uses_flags())
    return (
        f"Choose another folder with {option('out')}, or start again with {option('restart', True)}{where}, "
        "which sets the old models aside."
    )


def _split_digest(split: pd.DataFrame) -> str:
    return hashlib.sha256(split.to_csv(lineterminator="\n").encode(errors="surrogateescape")).hexdigest()[:16]


class RunWithImages(StoredRun):
    """Opening one changes no result."""

    def __init__(self, settings: Settings) -> None:
        self.settings = settings = place(settings)
        super().__init__(settings.folder)
        self.recipe = settings.training_recipe
        if self.path.is_file():
            raise KneekitError(f"{self.path} is a file, and {option('out')} names a folder.")
        if not self.exists and any(not entry.name.startswith(".") for entry in self.path.glob("*")):
            raise KneekitError(
                f"{self.path} holds other files and is not a run. Give {option('out')} a new or empty folder."
            )
        self.dataset = open_dataset(settings.dataset, settings.data_dir, settings.columns, settled=False)
        # A stored run has its split and its grades, so what is unclear about the dataset no longer bears on it.
        if settings.restart or not self._has_results:
            self.dataset.check_settled()
        else:
            self.check_identity()
            self._review_split()
        if self._holds_this_run() and self._has_results:
            self.recipe = recipe_meant(self.record, settings)

    @property
    def _has_results(self) -> bool:
        """A run that failed before its split has nothing to lose, so mended images or settings may take it over."""
        return self.exists and bool(self.record.backbones or self.has_split)

    @cached_property
    def surveyed(self) -> Survey:
        return survey(self.dataset)

    def __repr__(self) -> str:
        caveat = f" ({self.caveats})" if self.caveats else ""
        about = [DEMO_CREDIT] if self.settings.dataset == "demo" else self.dataset.describe()
        if self.recipe != self.settings.training_recipe:
            about.append(
                f"It keeps the recipe '{self.settings.recipe}' as that was when the run began. "
                f"For today's, give another {option('out')}."
            )
        return "\n".join([f"Run {self.name}: {len(self.dataset.table):,} images{caveat}", *about])

    def all_caveats(self) -> list[Caveat]:
        if self.has_split and self._holds_this_run():
            return super().all_caveats()
        # Before the survey, only a DICOM file could still name a patient.
        are_pictures = self.dataset.table["image"].str.lower().str.endswith(_PICTURES).all()
        is_nameless = bool(are_pictures and not self.dataset.evidence)
        return caveats_of(self.settings.dataset_name, self.settings.protocol, None) + [NAMELESS] * is_nameless

    @property
    def credit(self) -> str:
        """What a figure of the images themselves says of them."""
        return {"demo": DEMO_CREDIT, "phantom": "synthetic data"}.get(self.settings.dataset, "")

    def _differences(self) -> list[str]:
        return changed_settings(self.record, self.settings) or changed_data(self, self.dataset)

    def check_identity(self) -> None:
        """A folder belongs to the settings and images that it was started with."""
        if differences := self._differences():
            unclear = "".join(f"\n{question}" for question in self.dataset.questions)
            raise KneekitError(
                f"{self.path} holds another run: {'; '.join(differences)}. {_way_out()}{unclear}"
            )

    def _holds_this_run(self) -> bool:
        try:
            return self.exists and not self._differences()
        except DamagedError:
            # Only the files beside it tell a damaged record from another program's run.json.
            if self.settings.restart and (self.has_split or (self.path / "notebooks").exists()):
                return False
            raise

    def start(self, restart: bool = False) -> None:
        """Claim the folder for these settings and images."""
        is_other = not self._holds_this_run()
        if self.exists and (restart or (is_other and not self._has_results)):
            restart_run(self)
        with self.shared_files():
            if not restart and self._has_results:
                self.check_identity()
                return
            settings, dataset = self.settings, self.dataset
            self.recipe = settings.training_recipe
            Record(
                settings=StoredSettings(
                    dataset=settings.dataset_name,
                    recipe=settings.recipe_name,
                    protocol=settings.protocol,
                    seed=settings.seed,
                    split_seed=settings.split_seed,
                    fold=settings.fold,
                    columns=settings.columns,
                    overridden=settings.overridden,
                    fields=self.recipe,
                ),
                data=Data(
                    fingerprint=dataset.fingerprint, images=len(dataset.table), digests=dataset.digests
                ),
                preferred_among=ALL_MODELS,
                versions=versions(),
                hardware={"system": platform.system(), "machine": platform.machine(), "cores": cpu_count()},
            ).write(self.path / "run.json")

    def _describe_split(self, data: Data, split: pd.DataFrame) -> None:
        data.split_rows = len(split)
        data.columns = Columns(used=self.dataset.used_columns, unused=self.dataset.unused_columns)
        data.patients = patients_in(split, self.surveyed.files, self.surveyed.patient_sources)
        data.patients.evidence = self.dataset.digests["evidence"]

    def _usual_crop(self, split: pd.DataFrame) -> Crop:
        rows = split[split["split"] == "train"]
        return usual_crop(self.dataset.read(rows.sample(min(CROP_SAMPLE, len(rows)), random_state=0)))

    def _is_split_whole(self) -> bool:
        try:
            held_out = len(self.rows("val", "test"))
        except KneekitError:
            return False
        # Without a recorded length, only the predictions show that rows are missing.
        for name in self.backbones[:1] * (self.record.data.split_rows is None):
            with suppress(ValueError):
                return len(pd.read_csv(self.file("predictions", name), encoding_errors="replace")) <= held_out
        return True

    def _dealt(self) -> pd.DataFrame:
        settings = self.settings
        return make_split(self.surveyed.files, settings.protocol, settings.seed_of_split, settings.fold)

    def _review_split(self) -> None:
        """Deal a lost split again if that gives the very same, and hold it against evidence that it has not met."""
        path, data = self.path / "split.csv", self.record.data
        if not self._is_split_whole():
            if _split_digest(split := self._dealt()) != data.split_digest:
                raise DamagedError(path, "it is not whole", f"Put back a copy of it. {_way_out()}")
            with self.shared_files():
                write_table(path, split)
            note(f"{path} was missing or damaged, and has been made again.")
        remember_images(self, self.settings)
        if not data.crop:
            with self.editing() as record:
                record.data.crop = self._usual_crop(self.split())
        if not data.patients or data.patients.evidence != self.dataset.digests["evidence"]:
            with self.editing() as record:
                self._describe_split(record.data, self.split())
            for question in self.dataset.questions:
                note(f"this run keeps its split. A new one would stop here: {question}")

    def save_split(self, split: pd.DataFrame) -> pd.DataFrame:
        """Store the split and return the stored one: once a run has a split, it keeps it."""
        # Raises now, before any training, if a grade is too small to oversample.
        smote_counts(split["grade"][split["split"] == "train"].to_numpy(), self.recipe)
        if self.recipe.framing == "finder" and (self.settings.restart or not self.has_split):
            check_knees(self.dataset, self.recipe)
        self.start(self.settings.restart)
        with self.shared_files():
            if not self.has_split:
                with self.editing() as record:
                    outline = training_outline(self.dataset, split)
                    record.data.typical_outline = outline.astype(float).round(4).tolist()
                    record.data.crop = self._usual_crop(split)
                    record.data.split_digest = _split_digest(split)
                    self._describe_split(record.data, split)
                self._tables.clear()
                write_table(self.path / "split.csv", split)
        remember_images(self, self.settings)
        if self.settings.fold and self.dataset.table["given_split"].notna().any():
            note(
                "folds set the dataset's own split aside: each image is tested once, and trained on in other folds."
            )
        sources = " and ".join(self.patients.sources)
        note(
            f"patients are told by {sources}."
            if sources
            else f"nothing names the patients, so {NAMELESS.brief}."
        )
        return self.split()

    def with_split(self) -> Self:
        """This run, after dealing its split if it has none."""
        if self._holds_this_run() and self.has_split:
            self._review_split()
        else:
            self.save_split(self._dealt())
        return self

    def examples(self, rows: pd.DataFrame, recipe: Recipe | None = None) -> Examples:
        return load_examples(self.dataset, rows, recipe or self.recipe, self.typical_outline)

    def arrays(self, *splits: str) -> tuple[np.ndarray, np.ndarray]:
        """The prepared images, (n, height, width) from 0 to 255, and their grades, in the order of `rows`."""
        if not splits or (rows := self.rows(*splits)).empty:
            raise KneekitError(
                f"Name a split that this run has: {', '.join(self.split()['split'].unique())}."
            )
        examples = self.examples(rows)
        return examples.inputs, examples.grades

    def is_preview(self, backbone: str) -> bool:
        """Whether this large network has only random weights to start from, and is only briefly trained."""
        is_large = backbone in BACKBONES and BACKBONES[backbone].is_previewed
        return bool(self.recipe.preview_epochs) and is_large and self.settings.starts_from_random(backbone)

    def recipe_for(self, backbone: str) -> Recipe:
        if not self.is_preview(backbone):
            return self.recipe
        # In so few steps, BatchNorm's usual averages would not catch up, and every image would get one grade.
        return self.recipe.changed(epochs=self.recipe.preview_epochs, batch_norm_momentum=PREVIEW_MOMENTUM)

    def training_rows(self, backbone: str) -> pd.DataFrame:
        """The training set, or for a preview a seeded sample of it."""
        rows = self.rows("train")
        is_sampled = self.is_preview(backbone) and len(rows) > PREVIEW_IMAGES
        return rows.sample(PREVIEW_IMAGES, random_state=self.settings.seed) if is_sampled else rows

    def steps_per_epoch(self, backbone: str = "") -> int:
        """How many whole batches the training set makes, with the images that SMOTE adds."""
        grades = self.training_rows(backbone)["grade"].to_numpy()
        counts = dict(enumerate(np.bincount(grades).tolist())) | smote_counts(grades, self.recipe)
        return max(sum(counts.values()) // self.recipe.batch_size, 1)

    def initial_weights(self, backbone: str, recipe: Recipe | None = None) -> Weights:
        """What a backbone starts from, if it can take the recipe's images."""
        self._check_size(backbone, recipe or self.recipe)
        if self.settings.starts_from_random(backbone):
            return Weights(RANDOM)
        return fetch([backbone], self.settings)[backbone]

    @staticmethod
    def _check_size(backbone: str, recipe: Recipe) -> None:
        if min(recipe.height, recipe.width) < (side := BACKBONES[backbone].smallest_side):
            raise KneekitError(
                f"{backbone} needs a height and width of at least {side}; see {option('backbones')}."
            )

    def check_ready(self, *backbones: str) -> None:
        """Fail before any training if a backbone cannot take the images, lacks its weights, or began from others."""
        resumed = self.exists and not self.settings.restart
        if resumed and (differences := changed_weights(self.record, self.settings, backbones)):
            raise KneekitError(f"In {self.path}, {differences[0]}. {_way_out()}")
        pending = [name for name in backbones if not (resumed and self.finished([name]))]
        for name in pending:
            self._check_size(name, self.recipe)
        fetch([name for name in pending if not self.settings.starts_from_random(name)], self.settings)
