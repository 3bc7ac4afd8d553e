"""Show a joint at one size and one exposure: around a knee that the finder has found, or by its edges alone."""

import cv2
import numpy as np

from kneekit.datasets.finder import Knee, leans_right
from kneekit.datasets.pixels import cut_out, shows_two_knees

ROWS = 162  # The lengths below are in pixels of an image this high.
JOINT_ROWS = 22
NARROWEST = 70
WIDE, TALL = 1.35, 0.7  # The frame, in widths of the joint's edges.
MEAN_GREY, GREY_SPREAD = 150, 45
PLATEAUS_ACROSS = 1.25


def even_exposure(framed: np.ndarray) -> np.ndarray:
    bone = framed[:, framed.shape[1] // 6 : -framed.shape[1] // 6].astype(np.float32)
    tones = (np.arange(256, dtype=np.uint8) - bone.mean()) / (bone.std() + 1) * GREY_SPREAD + MEAN_GREY
    return cv2.LUT(framed, tones.clip(0, 255).astype(np.uint8))


def frame_knee(image: np.ndarray, knee: Knee, height: int, width: int) -> np.ndarray:
    """A found knee in its true proportions, with bright bone."""
    if leans_right(image):  # So that a mirror image gets the mirrored frame, to the last grey level.
        return cv2.flip(frame_knee(cv2.flip(image, 1), knee.mirrored(image), height, width), 1)
    framed = cut_out(image, knee.x, knee.y, PLATEAUS_ACROSS * knee.width / width, height, width)
    return even_exposure(255 - framed if knee.is_negative else framed)


def find_joint(image: np.ndarray) -> tuple[float, float, float]:
    """The x and y of the joint's centre, and its width, in an image that is already cut to about one knee.

    Shafts and skin run down the image, and only the joint has long edges across it.
    """
    scale = ROWS / len(image)
    small = cv2.resize(image, (max(round(scale * image.shape[1]), 1), ROWS), interpolation=cv2.INTER_AREA)
    smooth = cv2.GaussianBlur(small.astype(np.float32), (0, 0), 1.5)
    across = (cv2.Sobel(smooth, -1, 0, 1) ** 2 - cv2.Sobel(smooth, -1, 1, 0) ** 2).clip(0)
    across[:4] = across[-4:] = 0  # A cut-out often has a line along its border.
    y = int(cv2.GaussianBlur(across.sum(axis=1, keepdims=True), (1, 0), sigmaX=1, sigmaY=9).argmax())
    nearness = np.exp(-(((np.arange(ROWS) - y) / JOINT_ROWS) ** 2) / 2)
    so_far = np.cumsum(((np.sqrt(across) * nearness[:, None]) ** 1.5).sum(axis=0))
    left, right = np.searchsorted(so_far, so_far[-1] * np.array([0.04, 0.96]))
    return float(left + right) / 2 / scale, y / scale, max(int(right - left), NARROWEST) / scale


def frame_joint(image: np.ndarray, height: int, width: int) -> np.ndarray:
    """The joint at one size and one exposure. Of two knees, the one on the picture's left."""
    if shows_two_knees(*image.shape):
        image = image[:, : image.shape[1] // 2]
    x, y, span = find_joint(image)
    # Cut out at a multiple of the size and then averaged down, so that fine texture does not turn into noise.
    times = max(2, round(WIDE * span / width))
    across, down = WIDE * span, TALL * span
    to_image = np.array(
        [[across / (times * width), 0, x - across / 2], [0, down / (times * height), y - down / 2]]
    )
    flags, size = cv2.INTER_CUBIC | cv2.WARP_INVERSE_MAP, (times * width, times * height)
    large = cv2.warpAffine(image, to_image, size, flags=flags, borderMode=cv2.BORDER_REPLICATE)
    return even_exposure(cv2.resize(large, (width, height), interpolation=cv2.INTER_AREA))
