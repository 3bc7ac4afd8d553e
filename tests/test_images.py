import numpy as np
import pydicom
import pytest
from PIL import Image

from kneekit.datasets import map_files, read_image, stretch
from kneekit.errors import KneekitError
from tests.helpers import write_dicom, write_image

RAMP = np.arange(256, dtype=np.uint8).reshape(8, 32)
DEEP = RAMP.astype(np.uint16)


@pytest.mark.parametrize(
    ("name", "stored"),
    [
        ("8.png", RAMP),
        ("12_in_16.png", DEEP * 16),
        ("16.png", DEEP * 257),
        ("raised.png", DEEP * 3 + 20_000),
        ("16.tif", DEEP * 257),
        ("float.tif", RAMP.astype(np.float32) / 255),
        ("colour.bmp", np.dstack([RAMP] * 3)),
        ("colour_16.png", np.dstack([DEEP * 16] * 3)),
        ("alpha.png", np.dstack([RAMP] * 3 + [np.full_like(RAMP, 255)])),
        ("Knie ä 膝.png", RAMP),
    ],
)
def test_every_depth_and_format_reads_alike(tmp_path, name, stored):
    np.testing.assert_array_equal(read_image(write_image(tmp_path / name, stored)), RAMP)


def test_exif_rotation_is_applied(tmp_path):
    exif = Image.Exif()
    exif[0x0112] = 6
    Image.fromarray(np.rot90(RAMP)).save(tmp_path / "turned.jpg", exif=exif, quality=100)
    assert np.abs(read_image(tmp_path / "turned.jpg").astype(int) - RAMP).max() <= 3


def test_a_blank_image_stretches_to_black():
    assert not stretch(np.full((4, 4), 77, np.uint8)).any()


def test_all_unreadable_files_are_named_at_once(tmp_path):
    good = write_image(tmp_path / "good.png", RAMP)
    (tmp_path / "empty.png").touch()
    (tmp_path / "text.png").write_text("not an image")
    with pytest.raises(KneekitError, match=r"(?s)empty\.png.*gone\.png.*text\.png") as error:
        map_files(read_image, [tmp_path / "empty.png", good, tmp_path / "gone.png", tmp_path / "text.png"])
    assert "good.png" not in str(error.value)


def test_palette_and_white_is_zero(tmp_path):
    shuffled = Image.fromarray(255 - RAMP).convert("P")
    shuffled.putpalette(np.repeat(255 - np.arange(256, dtype=np.uint8), 3).tobytes())
    shuffled.save(tmp_path / "palette.png")
    for name, stored in ("8.tif", 255 - RAMP), ("16.tif", 65535 - DEEP * 257):
        Image.fromarray(stored).save(tmp_path / name)
        black_is_zero, content = b"\x06\x01\x03\0\x01\0\0\0\x01", (tmp_path / name).read_bytes()
        (tmp_path / name).write_bytes(content.replace(black_is_zero, black_is_zero[:-1] + b"\0"))
    for path in tmp_path.iterdir():
        np.testing.assert_array_equal(read_image(path), RAMP, path.name)


@pytest.mark.parametrize("suffix", ["png", "tif"])
def test_orientation_is_applied_in_other_formats_too(tmp_path, suffix):
    exif = Image.Exif()
    exif[0x0112] = 6
    Image.fromarray(np.rot90(RAMP)).save(tmp_path / f"turned.{suffix}", exif=exif)
    np.testing.assert_array_equal(read_image(tmp_path / f"turned.{suffix}"), RAMP)


TALL = np.tile(DEEP, (4, 1))


@pytest.mark.parametrize(
    ("name", "pixels", "options"),
    [
        ("plain.dcm", TALL * 16, {"bits": 12}),
        ("no_extension", TALL.astype(np.uint8), {"bits": 8}),
        ("1.2.840.10008.77", 4095 - TALL * 16, {"bits": 12, "photometric": "MONOCHROME1"}),
        ("signed.dcm", TALL.astype(np.int16) * 4 - 500, {}),
        ("rescaled.dcm", 1000 - TALL, {"RescaleSlope": -2, "RescaleIntercept": 7}),
        ("colour.dcm", np.dstack([TALL.astype(np.uint8)] * 3), {"bits": 8, "photometric": "RGB"}),
        ("rle.dcm", TALL * 16, {"syntax": pydicom.uid.RLELossless}),
        ("jpeg2000.dcm", TALL * 16, {"syntax": pydicom.uid.JPEG2000Lossless}),
    ],
)
def test_every_kind_of_dicom_reads_alike(tmp_path, name, pixels, options):
    np.testing.assert_array_equal(read_image(write_dicom(tmp_path / name, pixels, **options)), TALL)


def test_a_dicom_window_comes_after_rescaling_and_before_inversion(tmp_path):
    tags = {"RescaleSlope": 2, "RescaleIntercept": 0, "WindowCenter": [128, 9], "WindowWidth": [256, 9]}
    image = read_image(write_dicom(tmp_path / "a.dcm", DEEP, photometric="MONOCHROME1", **tags))
    np.testing.assert_array_equal(image, 255 - (2 * DEEP).clip(0, 255))


@pytest.mark.parametrize("suffix", ["png", "jpg", "tif", "bmp", "dcm"])
def test_a_file_that_was_cut_off_is_refused(tmp_path, suffix):
    image = np.random.default_rng(0).integers(0, 255, (64, 64), np.uint8)
    path = tmp_path / f"cut.{suffix}"
    write_dicom(path, image, bits=8) if suffix == "dcm" else write_image(path, image)
    path.write_bytes(path.read_bytes()[:-1500])
    with pytest.raises(KneekitError, match="damaged"):
        read_image(path)


def test_oversized_and_many_framed_files_are_refused_by_their_header(tmp_path):
    Image.new("1", (9100, 9100)).save(tmp_path / "huge.png")
    write_dicom(tmp_path / "huge.dcm", DEEP, Rows=60_000, Columns=60_000)
    write_dicom(tmp_path / "film.dcm", np.stack([DEEP] * 2))
    Image.fromarray(RAMP).save(tmp_path / "pages.tif", save_all=True, append_images=[Image.fromarray(RAMP)])
    for path in tmp_path.iterdir():
        with pytest.raises(KneekitError, match="over the limit" if path.stem == "huge" else "2 frames"):
            read_image(path)
