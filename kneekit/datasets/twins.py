"""Find twins: the same radiograph again, perhaps mirrored, inverted, moved or with other brightness."""

from collections.abc import Iterator

import numpy as np
import pandas as pd
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components
from sklearn.neighbors import NearestNeighbors

from kneekit.datasets import texture
from kneekit.datasets.thumbnails import thumbnail, unit_vectors

COARSE_SIDE = 32
CERTAIN = 0.995  # Thumbnails this alike are twins without further question.
SAME_TEXTURE = 0.4  # Low enough for a rescaled copy, and for many a patient's other knee.
PLAIN_COPY = 0.7  # Asked for where both images name their patient, which already settles the doubtful cases.
ABOVE_STRANGERS = 0.22
NEIGHBOURS = 6
_ROUNDING = 1e-5  # of float32
_BLOCK = 2048


def twin_clues(image: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """All that `find_twins` needs of an image."""
    return thumbnail(image, COARSE_SIDE), texture.spectrum(image)


def _halves(coarse: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each thumbnail's symmetric and antisymmetric part.

    A correlation is the sum of these parts' products, and the mirrored one their difference: two for one.
    """
    unit = unit_vectors(coarse).reshape(coarse.shape) * np.float32(0.5**0.5)
    left, right = unit[:, :, : COARSE_SIDE // 2], unit[:, :, : COARSE_SIDE // 2 - 1 : -1]
    return (left + right).reshape(len(unit), -1), (left - right).reshape(len(unit), -1)


def _alike_in_outline(even: np.ndarray, odd: np.ndarray) -> Iterator[np.ndarray]:
    """Pairs whose thumbnails correlate, found a block at a time so that no n×n matrix exists."""
    for top in range(0, len(even), _BLOCK):
        for side in range(top, len(even), _BLOCK):
            best = sum(
                np.abs(part[top : top + _BLOCK] @ part[side : side + _BLOCK].T) for part in (even, odd)
            )
            yield np.argwhere(best >= CERTAIN - _ROUNDING) + np.array([top, side])


def _alike_in_texture(spectra: np.ndarray) -> np.ndarray:
    """Each image with the few whose spectra are most like its own."""
    patterns = texture.magnitude_patterns(spectra)
    search = NearestNeighbors(n_neighbors=min(NEIGHBOURS + 1, len(patterns)), algorithm="brute").fit(patterns)
    nearest = search.kneighbors(patterns, return_distance=False)
    return np.column_stack([np.arange(len(nearest)).repeat(nearest.shape[1]), nearest.ravel()])


def find_twins(coarse: np.ndarray, spectra: np.ndarray, patients: pd.Series) -> pd.DataFrame:
    """One row for each pair of twins: their positions, and how alike their thumbnails and textures are."""
    even, odd = _halves(coarse)
    pairs = np.unique(
        np.sort(np.concatenate([*_alike_in_outline(even, odd), _alike_in_texture(spectra)])), axis=0
    )
    pairs = pairs[pairs[:, 0] < pairs[:, 1]]
    table = pd.DataFrame(pairs, columns=["first", "second"])
    measures = np.empty((3, len(pairs)))
    for at in range(0, len(pairs), 256):
        first, second = pairs[at : at + 256].T
        measures[0, at : at + 256] = sum(np.abs(np.vecdot(part[first], part[second])) for part in (even, odd))
        measures[1:, at : at + 256] = texture.phase_match(spectra[first], spectra[second])
    table = table.assign(
        correlation=measures[0], texture=measures[1:].max(axis=0), mirrored=measures[2] > measures[1]
    )
    # Where even strangers match well, as drawings do, a fixed bar would chain every image into one group.
    bar = np.clip(table["texture"].quantile(0.25) + ABOVE_STRANGERS, SAME_TEXTURE, PLAIN_COPY)
    needed = np.where(patients.notna().to_numpy()[pairs].all(axis=1), PLAIN_COPY, bar)
    return table[(table["correlation"] >= CERTAIN - _ROUNDING) | (table["texture"] >= needed)].reset_index(
        drop=True
    )


def link_groups(twins: pd.DataFrame, patients: pd.Series) -> np.ndarray:
    """A group number for each image. Twins, a patient's images, and any chain of the two share one."""
    count = len(patients)
    codes, _ = pd.factorize(patients)
    known = np.flatnonzero(codes >= 0)
    starts = np.concatenate([twins["first"], known])
    ends = np.concatenate([twins["second"], count + codes[known]])  # A patient is one more node.
    graph = coo_array((np.ones(len(starts)), (starts, ends)), shape=(2 * count, 2 * count))
    return connected_components(graph, directed=False)[1][:count]
