import numpy as np


def relative_error(ours, expected):
    return np.linalg.norm(np.asarray(ours, float) - expected) / np.linalg.norm(expected)
