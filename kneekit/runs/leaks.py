"""Who is on each side of a run's split, and all that a reader must be told before believing a number."""

from typing import NamedTuple

import numpy as np
import pandas as pd

from kneekit.config.protocol import Protocol
from kneekit.datasets.folders import class_folders_of, folder_splits
from kneekit.datasets.ids import link
from kneekit.datasets.patients import of_paths
from kneekit.datasets.split import leaked
from kneekit.runs.record import Patients


class Caveat(NamedTuple):
    brief: str  # in every caption
    warning: str = ""  # on the report's page
    on_grades: str = ""  # beside each grade that the run gives


SYNTHETIC = Caveat(
    "synthetic data",
    "Synthetic data. These images are drawings. No number of this run says anything about real knees.",
    "trained on synthetic phantoms: no grader of real knees",
)
LEAKY = Caveat(
    "leaky published protocol",
    "Leaky protocol. As we read the paper, its test set takes part in fitting or choosing models, and may hold "
    "twins of training images. Scores that rest on that are too high.",
    "chosen under the leaky published protocol",
)
NAMELESS = Caveat(
    "one person may be on both sides of the split",
    "Nothing names the patients. Groups hold only twins, so one person may be on both sides of the split, and the "
    "intervals may be too narrow.",
)


def patients_in(split: pd.DataFrame, files: pd.DataFrame, sources: list[str]) -> Patients:
    """A split, held against a survey's files. It may be older than their evidence."""
    known = files.set_index("image").reindex(split["image"]).reset_index()
    crosses = leaked(split.assign(group=known["group"].to_numpy()))
    is_test, was_test = split["split"] == "test", (known["given_split"] == "test").to_numpy()
    return Patients(
        sources=sources,
        images_without=int(known["patient"].isna().sum()),
        leaked_test=np.flatnonzero(crosses[is_test]).tolist(),
        leaked_val=int(crosses[split["split"] == "val"].sum()),
        test_images=int(is_test.sum()),
        given_test_in_training=int((was_test & (split["split"] == "train").to_numpy()).sum()),
    )


def patients_by_names(split: pd.DataFrame) -> Patients:
    """For a run that recorded none, from all that its folder holds: the images' paths."""
    classes = set(filter(None, class_folders_of(split["image"])))
    in_folders = split[["image", "grade"]].assign(given_split=folder_splits(split["image"]))
    evidence = [one for one in of_paths(in_folders, classes) if one.is_clear]
    patient = link(len(split), [one.ids for one in evidence])
    files = in_folders.assign(patient=patient, group=link(len(split), [split["group"], patient]).astype(int))
    return patients_in(split, files, [one.source for one in evidence])


def caveats_of(
    dataset: str, protocol: Protocol, patients: Patients | None, is_fold: bool = False
) -> list[Caveat]:
    found = [SYNTHETIC] * (dataset == "phantom") + [LEAKY] * protocol.is_leaky
    if patients is None:
        return found
    relative = "have a twin or their patient in training"
    if patients.leaked_test and not protocol.is_leaky:
        leak = f"{len(patients.leaked_test)} of {patients.test_images} test images {relative}"
        warning = f"This split leaks. {leak}. Its scores may be too high."
        found.append(
            Caveat(f"LEAKS: {leak}", warning, "its run's split leaks, so its scores may be too high")
        )
    elif patients.leaked_val and not protocol.is_leaky:
        found.append(Caveat(f"{patients.leaked_val} validation images {relative}"))
    if count := patients.given_test_in_training:
        found.append(
            Caveat(
                "its folds ignore the dataset's own split"
                if is_fold
                else f"trained on {count} images of the dataset's own test set"
            )
        )
    if not patients.sources:
        found.append(NAMELESS)
    elif patients.images_without:
        found.append(Caveat(f"{patients.images_without} images name no patient: {NAMELESS.brief}"))
    return found
