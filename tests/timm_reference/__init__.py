"""What the recording of timm's features and the test against it share."""

from pathlib import Path

import numpy as np

FEATURES = Path(__file__).with_name("features.npz")
RESNETRS_SHAPES = Path(__file__).with_name("resnetrs101_shapes.json")
# One even and one odd side, because padding rules differ between them.
HEIGHT, WIDTH = 96, 75


def probe_images():
    rng = np.random.default_rng(0)
    ramp = np.linspace(0, 150, WIDTH) * np.ones((2, HEIGHT, 1))
    return (ramp + rng.uniform(0, 100, ramp.shape)).astype(np.uint8)


def seeded_checkpoint(shapes):
    """Random weights under timm's names, scaled so that 101 layers neither explode nor die."""
    rng = np.random.default_rng(0)
    tensors = {}
    for name, shape in shapes.items():
        if len(shape) == 4:
            values = rng.standard_normal(shape, np.float32) / np.sqrt(np.prod(shape[1:]))
        elif name.endswith(("running_var", "weight")):
            values = rng.uniform(0.7, 1.3, shape)
        else:
            values = rng.normal(0, 0.1, shape)
        tensors[name] = values.astype(np.float32)
    return tensors
