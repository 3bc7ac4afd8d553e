"""Whether an image is like those that a network was trained on, judged by the network's inner features."""

from dataclasses import asdict, dataclass
from pathlib import Path

import numpy as np

from kneekit.config.files import atomic

# An image is turned away at this multiple of the distance that 99% of unseen knees stay under.
MARGIN = 1.15
FOLDS = 5


def _fit(signatures: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The mean, and the matrix that turns deviations from it into independent ones of unit size."""
    from sklearn.covariance import ledoit_wolf  # A second that grading need not wait.

    mean, scale = signatures.mean(axis=0), signatures.std(axis=0)
    scale += 0.05 * scale.mean() + 1e-6  # A channel that is silent on knees must not decide alone.
    variances, axes = np.linalg.eigh(ledoit_wolf((signatures - mean) / scale)[0])
    return mean, axes / np.sqrt(variances.clip(1e-6)) / scale[:, None]


def _distance(signatures: np.ndarray, mean: np.ndarray, whitening: np.ndarray) -> np.ndarray:
    return np.linalg.norm((signatures - mean) @ whitening, axis=1)


@dataclass(frozen=True, eq=False)
class Familiarity:
    """A Gaussian over training images' signatures, and the Mahalanobis distance at which it ends."""

    mean: np.ndarray
    whitening: np.ndarray
    limit: np.ndarray

    @classmethod
    def learn(cls, signatures: np.ndarray, groups: np.ndarray) -> "Familiarity":
        # Images lie closer to a Gaussian that was fitted on them, so the limit comes from held-out groups.
        folds = np.unique(groups, return_inverse=True)[1] % FOLDS
        unseen = [
            _distance(signatures[folds == fold], *_fit(signatures[folds != fold])) for fold in set(folds)
        ]
        mean, whitening = _fit(signatures)
        return cls(mean, whitening.astype(np.float32), MARGIN * np.quantile(np.concatenate(unseen), 0.99))

    def strangeness(self, signatures: np.ndarray) -> np.ndarray:
        """Above 1, an image is unlike the training data."""
        return _distance(signatures, self.mean, self.whitening) / self.limit

    def save(self, path: Path) -> None:
        with atomic(path) as partial:
            np.savez(partial, **asdict(self))

    @classmethod
    def load(cls, path: Path) -> "Familiarity":
        with np.load(path, allow_pickle=False) as arrays:
            return cls(**arrays)
