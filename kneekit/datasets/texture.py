"""Compare the fine texture of two radiographs, wherever in the frame each knee sits.

All knees share an outline, but no two share the grain of their bone. Moving an image changes only the phases
of its Fourier spectrum: so magnitudes find likely copies, and phases confirm them.
"""

import cv2
import numpy as np
import scipy.fft

from kneekit.datasets.thumbnails import thumbnail, unit_vectors

SIDE = 96
# In cycles an image. Below lies the outline; above, what a slight change of scale would scramble.
LOWEST, HIGHEST = 3, 24
_ROWS = np.r_[:HIGHEST, 1 - HIGHEST : 0]
_OPPOSITE_ROWS = -np.arange(len(_ROWS))
_RADIUS = np.hypot(_ROWS[:, None], np.arange(HIGHEST))
_BAND = (_RADIUS > LOWEST) & (_RADIUS < HIGHEST)
_FADE = np.hanning(SIDE + 2)[1:-1].astype(np.float32) ** 0.25  # Else the frame's own edge would match.


def spectrum(image: np.ndarray) -> np.ndarray:
    """The spectrum of an image's detail, after evening out its loudness so that exposure does not count."""
    small = thumbnail(image, SIDE)
    detail = cv2.GaussianBlur(small, (0, 0), 0.8) - cv2.GaussianBlur(small, (0, 0), 2)
    detail /= np.sqrt(cv2.GaussianBlur(detail * detail, (0, 0), 4)) + 0.2
    return scipy.fft.rfft2(detail * _FADE * _FADE[:, None])[_ROWS, :HIGHEST]


def magnitude_patterns(spectra: np.ndarray) -> np.ndarray:
    """A unit vector for each image that stays the same when the image is moved, mirrored or inverted."""
    half = _BAND & (_ROWS >= 0)[:, None]
    patterns = np.empty((len(spectra), half.sum()), np.float32)
    for pattern, one in zip(patterns, spectra, strict=True):
        loudness = np.sqrt(np.abs(one))
        loudness += loudness[_OPPOSITE_ROWS]
        pattern[:] = (loudness / cv2.GaussianBlur(loudness, (0, 0), 2).clip(1e-9))[half]
    patterns = unit_vectors(patterns)
    return unit_vectors(patterns - patterns.mean(axis=0))


def _peaks(products: np.ndarray) -> np.ndarray:
    full = np.zeros((len(products), SIDE, SIDE // 2 + 1), np.complex64)
    full[:, _ROWS, :HIGHEST] = products / np.abs(products).clip(1e-20) * _BAND
    return np.abs(scipy.fft.irfft2(full, workers=-1)).max(axis=(1, 2))


def phase_match(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """Phase correlation of pairs of spectra at their best shift, 1 for a copy. Rows: plain, and mirrored."""
    perfect = _peaks(_BAND[None])
    return np.array([_peaks(first * second.conj()), _peaks(first * second[:, _OPPOSITE_ROWS])]) / perfect
