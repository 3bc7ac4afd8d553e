"""Where the kit's own files are, and how it writes files safely."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import platformdirs

PACKAGE = Path(__file__).parent
# A wheel holds notebooks/ and data/ inside the package; a checkout holds them beside it.
_ROOT = PACKAGE if (PACKAGE / "notebooks").is_dir() else PACKAGE.parent
NOTEBOOKS = _ROOT / "notebooks"
DATA = _ROOT / "data"


def cache_dir() -> Path:
    return platformdirs.user_cache_path("kneekit")


@contextmanager
def atomic(path: Path) -> Iterator[Path]:
    """Yield a hidden name to write to, which becomes `path` only once it is whole and on disk.

    The name is fixed, so a rerun clears up after a kill. Writers of one file must hold a lock.
    """
    path.parent.mkdir(parents=True, exist_ok=True)
    partial = path.with_name(f".partial-{path.name}")
    try:
        yield partial
        with partial.open("rb+") as written:
            os.fsync(written.fileno())
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)
