"""Find twins: the same radiograph stored again, perhaps mirrored, inverted or with other brightness."""

from collections.abc import Iterator

import cv2
import numpy as np
import pandas as pd
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components

from kneekit.datasets.thumbnails import thumbnail, unit_vectors

COARSE_SIDE = 32
FINE_SIDE = 96
CERTAIN = 0.995  # Coarse thumbnails this alike are twins without further question.
CANDIDATE = 0.98  # From here up different knees also match, so their texture decides.
SAME_TEXTURE = 0.7
_BLOCK = 2048


def texture(fine: np.ndarray) -> np.ndarray:
    """Fine detail at even loudness. All knees share an outline; no two share their bone's grain."""
    image = fine.astype(np.float32)
    detail = cv2.GaussianBlur(image, (0, 0), 0.8) - cv2.GaussianBlur(image, (0, 0), 2)
    detail /= np.sqrt(cv2.GaussianBlur(detail * detail, (0, 0), 4)) + 0.2
    return unit_vectors(detail[None]).reshape(fine.shape)


def _candidates(coarse: np.ndarray) -> Iterator[tuple[int, int, float, bool]]:
    """Pairs whose coarse thumbnails correlate, found a block at a time so that no n×n matrix exists."""
    # With each thumbnail split into a symmetric and an antisymmetric half, the correlation is the sum of two
    # half-length products and the mirrored correlation their difference: both for the price of one.
    unit = unit_vectors(coarse).reshape(coarse.shape)
    left, right = unit[:, :, : COARSE_SIDE // 2], unit[:, :, : COARSE_SIDE // 2 - 1 : -1]
    even, odd = (half.reshape(len(unit), -1) * np.float32(0.5**0.5) for half in (left + right, left - right))
    for top in range(0, len(unit), _BLOCK):
        for side in range(top, len(unit), _BLOCK):
            same = even[top : top + _BLOCK] @ even[side : side + _BLOCK].T
            sided = odd[top : top + _BLOCK] @ odd[side : side + _BLOCK].T
            best = np.abs(same) + np.abs(sided)
            for row, column in zip(*np.nonzero(best >= CANDIDATE), strict=True):
                if top + row < side + column:
                    mirrored = same[row, column] * sided[row, column] < 0
                    yield top + row, side + column, float(best[row, column]), bool(mirrored)


def find_twins(coarse: np.ndarray, fine: np.ndarray) -> pd.DataFrame:
    """One row for each pair of twins: their positions, and how alike their outline and texture are."""
    textures: dict[int, np.ndarray] = {}
    pairs = []
    for first, second, correlation, mirrored in _candidates(coarse):
        for index in {first, second} - textures.keys():
            textures[index] = texture(fine[index])
        other = textures[second][:, ::-1] if mirrored else textures[second]
        likeness = abs(float(np.vdot(textures[first], other)))
        if correlation >= CERTAIN or likeness >= SAME_TEXTURE:
            pairs.append((first, second, correlation, likeness, mirrored))
    columns = {"first": int, "second": int, "correlation": float, "texture": float, "mirrored": bool}
    return pd.DataFrame(pairs, columns=list(columns)).astype(columns)


def twin_thumbnails(image: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """All that `find_twins` needs of an image."""
    return thumbnail(image, COARSE_SIDE), np.rint(thumbnail(image, FINE_SIDE)).astype(np.uint8)


def link_groups(twins: pd.DataFrame, patients: pd.Series) -> np.ndarray:
    """A group number for each image. Twins, a patient's images, and any chain of the two share one."""
    count = len(patients)
    codes, _ = pd.factorize(patients)
    known = np.flatnonzero(codes >= 0)
    starts = np.concatenate([twins["first"], known])
    ends = np.concatenate([twins["second"], count + codes[known]])  # A patient is one more node.
    graph = coo_array((np.ones(len(starts)), (starts, ends)), shape=(2 * count, 2 * count))
    return connected_components(graph, directed=False)[1][:count]
