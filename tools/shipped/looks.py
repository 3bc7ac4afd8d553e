"""Random changes that make one machine's radiograph look like another's."""

import cv2
import numpy as np


def log_uniform(rng: np.random.Generator, low: float, high: float) -> float:
    return float(np.exp(rng.uniform(np.log(low), np.log(high))))


def another_machine(image: np.ndarray, rng: np.random.Generator, chance: float) -> np.ndarray:
    """Another tone curve, and each with that chance: evened exposure, sharper edges, blur, noise and JPEG."""
    grey: np.ndarray = cv2.LUT(
        image, (255 * np.linspace(0, 1, 256) ** log_uniform(rng, 0.6, 1.7)).astype(np.float32)
    )
    if rng.random() < chance:
        coarse = cv2.resize(cv2.resize(grey, (8, 8), interpolation=cv2.INTER_AREA), image.shape[::-1])
        grey -= rng.uniform(0, 0.7) * (coarse - coarse.mean())
    if rng.random() < chance:
        grey += rng.uniform(0, 1.5) * (grey - cv2.GaussianBlur(grey, (0, 0), log_uniform(rng, 1, 6)))
    if rng.random() < chance:
        grey = cv2.GaussianBlur(grey, (0, 0), rng.uniform(0.4, 1.3))
    if rng.random() < chance / 2:
        grey += rng.standard_normal(grey.shape, np.float32) * rng.uniform(0, 4)
    image = np.rint(grey).clip(0, 255).astype(np.uint8)
    if rng.random() < chance / 2:
        saved = cv2.imencode(".jpg", image, [cv2.IMWRITE_JPEG_QUALITY, int(rng.integers(50, 95))])[1]
        image = np.asarray(cv2.imdecode(saved, cv2.IMREAD_GRAYSCALE))
    return image


def turned(rng: np.random.Generator, degrees: float, stretch: float) -> np.ndarray:
    """A 2×2 matrix that rotates, stretches, and half the time mirrors."""
    angle, factor = np.radians(degrees), log_uniform(rng, 1 / stretch, stretch)
    rotation = np.array([[np.cos(angle), -np.sin(angle)], [np.sin(angle), np.cos(angle)]])
    return rotation @ np.diag([rng.choice([-1, 1]), factor])
