"""DICOM radiographs, as a viewer would show them."""

from pathlib import Path

import numpy as np

# Only these are ever parsed with the pixels, so no name, date or number of a patient can reach an output.
_PIXEL_TAGS = [
    *range(0x00280002, 0x00280104),  # size, depth and photometric interpretation
    *range(0x00281050, 0x00281057),  # window and rescaling
    *range(0x00281101, 0x00281224),  # palette
    0x00283000,  # modality table
    0x00283010,  # VOI table
    *range(0x7FE00001, 0x7FE00011),  # the pixels
]
_LUMA = (0.299, 0.587, 0.114)


def is_dicom(path: Path) -> bool:
    with path.open("rb") as file:
        return file.read(132)[128:] == b"DICM" or path.suffix.lower() in (".dcm", ".dicom")


def dicom_shape(path: Path) -> tuple[int, int, int]:
    """Frames, rows and columns, from the header alone."""
    import pydicom

    header = pydicom.dcmread(path, specific_tags=_PIXEL_TAGS, stop_before_pixels=True, force=True)
    return int(header.get("NumberOfFrames") or 1), header.Rows, header.Columns


def decode_dicom(path: Path) -> tuple[np.ndarray, int]:
    """Grey values and their stored depth: the modality table, then the window, then MONOCHROME1's inversion."""
    import pydicom
    from pydicom.pixels import apply_color_lut, apply_modality_lut, apply_voi_lut

    file = pydicom.dcmread(path, specific_tags=_PIXEL_TAGS, force=True)
    if "TransferSyntaxUID" not in file.file_meta:  # DICOM's default, which files without a preamble use.
        file.file_meta.TransferSyntaxUID = pydicom.uid.ImplicitVRLittleEndian
    pixels = file.pixel_array
    if file.PhotometricInterpretation == "PALETTE COLOR":
        pixels = apply_color_lut(pixels, file)
    if pixels.ndim == 3:
        pixels = pixels[..., :3] @ _LUMA
    else:
        pixels = apply_modality_lut(pixels, file)
        # A table is indexed by whole numbers, and rescaling has made floats of them.
        pixels = apply_voi_lut(
            np.rint(pixels).astype(np.int32) if file.get("VOILUTSequence") else pixels, file
        )
    grey = pixels.astype(np.float32)
    return -grey if file.PhotometricInterpretation == "MONOCHROME1" else grey, file.BitsStored


def patient_id(path: Path) -> str | None:
    """Used only to keep a patient's images in one split. It is never stored or shown."""
    import pydicom

    element = pydicom.dcmread(path, specific_tags=["PatientID"], force=True).get_item("PatientID")
    return (element.value or b"").strip(b" \0").hex() or None if element else None
