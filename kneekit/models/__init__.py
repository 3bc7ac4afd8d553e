"""Everything that needs Keras. Importing this package loads the backend, without its start-up noise."""

import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path


@contextmanager
def _native_stderr_silenced() -> Iterator[None]:
    # TensorFlow's C++ writes to descriptor 2 before it reads its own log level.
    sys.stderr.flush()
    saved = os.dup(2)
    try:
        with Path(os.devnull).open("w") as nowhere:
            os.dup2(nowhere.fileno(), 2)
        yield
    finally:
        os.dup2(saved, 2)
        os.close(saved)


os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "3")
# Both backends would otherwise claim the whole of a GPU's memory at once.
os.environ.setdefault("TF_FORCE_GPU_ALLOW_GROWTH", "true")
os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")
with _native_stderr_silenced():
    import keras

    from kneekit.models.hardware import gpu_names

    gpu_names()  # The first look for a GPU is the other noisy moment.

__all__ = ["keras"]
