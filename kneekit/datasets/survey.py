"""One pass over a dataset's files: their properties, negatives, twins and groups."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from kneekit.datasets import dicom
from kneekit.datasets.dataset import Dataset
from kneekit.datasets.ids import as_id, link, without_placeholders
from kneekit.datasets.images import UnreadableError, decode, stretch
from kneekit.datasets.parallel import all_unreadable, try_files
from kneekit.datasets.pixels import is_negative, shows_two_knees, typical_outline
from kneekit.datasets.twins import Clues, find_twins, link_groups, twin_clues


@dataclass(frozen=True, eq=False)
class Survey:
    # The dataset's table, and format, bytes, height, width, bits, brightness, contrast, two_knees, negative,
    # has_twin and group. `patient` is replaced by a running number.
    files: pd.DataFrame
    twins: pd.DataFrame  # see find_twins; first and second are row numbers of `files`
    thumbnails: np.ndarray
    unreadable: dict[str, str]  # image: why
    patient_sources: list[str]


def _examine(path: Path) -> tuple[dict[str, Any], Clues]:
    stored, bits = decode(path)
    clues = twin_clues(stretch(stored))
    is_dicom = dicom.is_dicom(path)
    properties = {
        "format": "dicom" if is_dicom else path.suffix.lower().lstrip("."),
        "bytes": path.stat().st_size,
        "height": stored.shape[0],
        "width": stored.shape[1],
        "bits": bits,
        "brightness": float(clues.coarse.mean()),
        "contrast": float(clues.coarse.std()),
        "two_knees": shows_two_knees(*stored.shape),
        "header_patient": as_id(dicom.patient_id(path)) if is_dicom else None,
    }
    return properties, clues


def _ids(dataset: Dataset, rows: pd.Index, from_headers: pd.Series) -> list[tuple[str, pd.Series]]:
    sources = [(one.source, one.ids[rows].reset_index(drop=True)) for one in dataset.evidence]
    from_headers = without_placeholders(from_headers)
    if from_headers.notna().any():
        # Where a table uses DICOM's own ids, a PNG file that it gives such an id belongs to that patient too.
        for _, ids in list(sources):
            if (ids == from_headers)[ids.notna() & from_headers.notna()].all():
                from_headers = from_headers.where(from_headers.notna(), ids)
        sources.append(("DICOM's PatientID", from_headers))
    return sources


@dataclass(frozen=True, eq=False)
class Examined:
    """The readable files, each looked at alone."""

    files: pd.DataFrame
    clues: list[Clues]
    ids: list[tuple[str, pd.Series]]  # of patients, from each source
    unreadable: dict[str, str]

    @property
    def patients(self) -> pd.Series:
        """A number for each patient, linked by all the evidence together."""
        return link(len(self.files), [ids for _, ids in self.ids])

    @property
    def sources(self) -> list[str]:
        return list(dict.fromkeys(name for name, _ in self.ids))


def examine(dataset: Dataset, rows: pd.Index, allow_unreadable: bool = False) -> Examined:
    results = dict(zip(rows, try_files(_examine, dataset.paths(dataset.table["image"][rows])), strict=True))
    faults = {at: result for at, result in results.items() if isinstance(result, UnreadableError)}
    if faults and (not allow_unreadable or len(faults) == len(results)):
        raise all_unreadable(faults.values())
    properties, clues = zip(
        *(one for one in results.values() if not isinstance(one, UnreadableError)), strict=True
    )
    rows = rows.drop(list(faults))
    files = dataset.table.loc[rows].reset_index(drop=True).join(pd.DataFrame(properties))
    ids = _ids(dataset, rows, files.pop("header_patient").astype(object))
    unreadable = {dataset.table["image"][at]: error.reason for at, error in faults.items()}
    return Examined(files, list(clues), ids, unreadable)


def survey(dataset: Dataset, allow_unreadable: bool = False) -> Survey:
    found = examine(dataset, dataset.table.index, allow_unreadable)
    files, coarse = found.files.assign(patient=found.patients), np.stack([one.coarse for one in found.clues])
    twins = find_twins(found.clues, files["patient"])
    typical = typical_outline(coarse)
    files["negative"] = ~files["two_knees"] & np.array([is_negative(small, typical) for small in coarse])
    files["has_twin"] = files.index.isin([*twins["first"], *twins["second"]])
    files["group"] = link_groups(twins, files["patient"])
    return Survey(files, twins, coarse, found.unreadable, found.sources)
