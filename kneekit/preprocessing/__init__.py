"""From a radiograph to what a network is shown. No Keras."""

from kneekit.preprocessing.augmentation import augment
from kneekit.preprocessing.balance import balance, smote_counts
from kneekit.preprocessing.examples import Examples, load_examples, soft_targets, training_outline
from kneekit.preprocessing.prepare import clahe, crop_centre, prepare, resize

__all__ = [
    "Examples",
    "augment",
    "balance",
    "clahe",
    "crop_centre",
    "load_examples",
    "prepare",
    "resize",
    "smote_counts",
    "soft_targets",
    "training_outline",
]
