"""What one dataset shares with another that a model has learned from: the same radiographs, or the same patients."""

import itertools
from dataclasses import dataclass

import numpy as np
import pandas as pd

from kneekit.datasets.dataset import Dataset
from kneekit.datasets.ids import link
from kneekit.datasets.patients import OAI_NAME
from kneekit.datasets.survey import Examined, examine
from kneekit.datasets.twins import find_twins, link_groups

TWIN, PATIENT = "twin", "patient"


@dataclass(frozen=True, eq=False)
class Overlap:
    table: pd.DataFrame  # by readable image of the new dataset: its group, and what it has `shared`
    sources: list[str]  # of the new dataset's ids
    ids_compared: bool


def _patients(new: Examined, old: Examined | None, same_ids: bool) -> pd.Series:
    """A number for each patient of the new images and then of the old."""
    if not old:
        return new.patients
    own = pd.concat([new.patients, old.patients + len(new.patients)], ignore_index=True)
    pairs = itertools.product(new.ids, old.ids) if same_ids else ()
    return link(len(own), [own, *(pd.concat([a, b], ignore_index=True) for (_, a), (_, b) in pairs)])


def find_overlap(
    dataset: Dataset, rows: pd.Index, learned: pd.Series, source: Dataset | None, same_ids: bool = True
) -> Overlap:
    """Of these rows. `learned` names the training images, and `source` holds them if they are at hand."""
    new = examine(dataset, rows, allow_unreadable=True)
    old = examine(source, source.table.index[source.table["image"].isin(learned)]) if source else None
    count, patients = len(new.files), _patients(new, old, same_ids)
    twins = find_twins(new.clues + (old.clues if old else []), patients)
    groups, copies = link_groups(twins, patients), link_groups(twins, pd.Series([None] * len(patients)))
    # The OAI's ids are in the file names, so those need no images.
    ours, theirs = (names.str.extract(OAI_NAME)[0] for names in (new.files["image"], learned))
    by_name = groups[:count][ours.isin(theirs.dropna()).to_numpy() & same_ids]
    is_twin, is_related = (
        np.isin(copies[:count], copies[count:]),
        np.isin(groups[:count], [*groups[count:], *by_name]),
    )
    shared = np.select([is_twin, is_related], [TWIN, PATIENT], "")
    table = pd.DataFrame({"group": groups[:count], "shared": shared}, index=new.files["image"])
    are_named = bool(old and old.ids and new.ids) or bool(ours.notna().all() and theirs.notna().all())
    return Overlap(table, new.sources, same_ids and are_named)
