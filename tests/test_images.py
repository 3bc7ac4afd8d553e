import numpy as np
import pytest
from PIL import Image

from kneekit.datasets import map_files, read_image, stretch
from kneekit.errors import KneekitError
from tests.helpers import write_image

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
