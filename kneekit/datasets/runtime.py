"""Run the networks that ship with the kit, on ONNX Runtime and without TensorFlow."""

import functools
import threading
from pathlib import Path
from typing import Any

import numpy as np

from kneekit.config.files import DATA

MODELS = DATA / "models"
_LOADING = threading.Lock()


@functools.cache
def _session(path: Path) -> Any:
    import onnxruntime

    onnxruntime.disable_telemetry_events()
    options = onnxruntime.SessionOptions()
    # Each core takes a file of its own, which is faster than all of them sharing one.
    options.intra_op_num_threads = 1
    return onnxruntime.InferenceSession(path, options, providers=["CPUExecutionProvider"])


def infer(path: Path, images: np.ndarray) -> list[np.ndarray]:
    """The outputs of the network in that file, for 8-bit images of shape (images, rows, columns)."""
    with _LOADING:
        session = _session(path)
    return session.run(None, {"images": np.ascontiguousarray(images[:, None])})
