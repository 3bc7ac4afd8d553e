"""Read radiographs. One rule for every format: decode to grey at full depth, then stretch to 8 bits."""

from collections.abc import Callable
from pathlib import Path

import cv2
import numpy as np
from PIL import BmpImagePlugin, Image, ImageFile, JpegImagePlugin, PngImagePlugin, UnidentifiedImageError

from kneekit.config.errors import KneekitError
from kneekit.datasets import dicom, tiff

# A stitched radiograph of a whole leg has about 30 million.
MAX_PIXELS = 80_000_000
_READERS: dict[bytes, Callable[[Path], ImageFile.ImageFile]] = {
    b"\x89PNG": PngImagePlugin.PngImageFile,
    b"\xff\xd8": JpegImagePlugin.JpegImageFile,
    b"BM": BmpImagePlugin.BmpImageFile,
}


class UnreadableError(KneekitError):
    def __init__(self, path: Path, reason: str) -> None:
        super().__init__(f"{path}: {reason}")
        self.reason = reason


def _check_shape(path: Path, frames: int, height: int, width: int) -> None:
    if height * width > MAX_PIXELS:
        raise UnreadableError(path, f"{width}×{height} is over the limit of {MAX_PIXELS:,} pixels")
    if frames > 1:
        raise UnreadableError(path, f"holds {frames} frames; save the one that shows the knee on its own")


def _open_picture(path: Path, start: bytes) -> ImageFile.ImageFile:
    try:
        return Image.open(path)
    except UnidentifiedImageError:
        # Pillow drops the reason, unless the format's own reader is asked.
        for signature, reader in _READERS.items():
            if start.startswith(signature):
                reader(path).close()
        reason = "damaged, or not a PNG, JPEG, TIFF, BMP or DICOM image" if start else "damaged: it is empty"
        raise UnreadableError(path, reason) from None


def _decode_picture(path: Path, start: bytes) -> tuple[np.ndarray, int]:
    with _open_picture(path, start) as header:
        is_jpeg = header.format in ("JPEG", "MPO")
        # A phone's JPEG may carry a preview as a second frame.
        _check_shape(path, 1 if is_jpeg else getattr(header, "n_frames", 1), header.height, header.width)
        if is_jpeg:
            header.load()  # OpenCV would fill the rest of a cut-off JPEG with grey.
        # Python opens the file because cv2.imread cannot open every name on Windows.
        image = cv2.imdecode(np.fromfile(path, np.uint8), cv2.IMREAD_GRAYSCALE | cv2.IMREAD_ANYDEPTH)
        if image is None:
            if start.startswith(tuple(_READERS)):
                header.load()  # OpenCV gives no reason, but Pillow does.
            raise ValueError(f"OpenCV cannot decode this {header.format} file")
    return image, 8 * image.itemsize


def _decode_by_content(path: Path) -> tuple[np.ndarray, int]:
    with path.open("rb") as file:
        start = file.read(dicom.SIGNATURE_LENGTH)
    if dicom.opens_dicom(start):
        _check_shape(path, *dicom.dicom_shape(path))
        return dicom.decode_dicom(path)
    if start.startswith(tiff.SIGNATURES):
        _check_shape(path, *tiff.tiff_shape(path))
        return tiff.decode_tiff(path)
    return _decode_picture(path, start)


def decode(path: Path) -> tuple[np.ndarray, int]:
    """The file's grey values at their own depth, and that depth in bits."""
    try:
        image, bits = _decode_by_content(path)
    except UnreadableError:
        raise
    except Image.DecompressionBombError as error:
        raise UnreadableError(path, f"over the limit of {MAX_PIXELS:,} pixels") from error
    except Exception as error:  # Decoders raise every kind of error on damaged bytes.
        cause = " ".join(str(error).split()) or type(error).__name__
        reason = getattr(error, "strerror", None) or f"damaged or not supported: {cause}"
        raise UnreadableError(path, reason) from error
    if image.dtype in (np.uint8, np.uint16):
        return image, bits
    if not np.isfinite(image).all():
        raise UnreadableError(path, "some pixels are not numbers")
    # OpenCV stretches in float32, where a large offset would drown the picture.
    return np.subtract(image, image.min(), dtype=np.float64).astype(np.float32), bits


def stretch(image: np.ndarray) -> np.ndarray:
    """Map the image's own darkest and brightest values to 0 and 255."""
    low, high = float(image.min()), float(image.max())
    gain = 255 / (high - low) if high > low else 0
    return cv2.convertScaleAbs(image, alpha=gain, beta=-low * gain)


def read_image(path: Path | str) -> np.ndarray:
    """Any supported file as 8-bit grey."""
    return stretch(decode(Path(path))[0])


def checked_image(image: np.ndarray) -> np.ndarray:
    """A user's array, if it is what `read_image` gives."""
    if not (isinstance(image, np.ndarray) and image.ndim == 2 and image.dtype == np.uint8 and image.size):
        got = f"{image.dtype} {image.shape}" if isinstance(image, np.ndarray) else type(image).__name__
        raise KneekitError(f"Give one 8-bit grey image, as `kneekit.read_image` returns it; got {got}.")
    return np.ascontiguousarray(image)
