"""What this machine computes with, and the precision that suits it."""

import functools
from pathlib import Path

import keras


@functools.cache
def _gpus() -> list[tuple[str, float]]:
    """The name and compute capability of each GPU that the backend can use."""
    if keras.backend.backend() == "jax":
        import jax

        devices = [device for device in jax.devices() if device.platform == "gpu"]
        return [(device.device_kind, float(getattr(device, "compute_capability", 0))) for device in devices]
    import tensorflow as tf

    tf.get_logger().setLevel("ERROR")
    details = map(tf.config.experimental.get_device_details, tf.config.list_physical_devices("GPU"))
    return [(gpu.get("device_name", "GPU"), gpu.get("compute_capability", (0, 0))[0]) for gpu in details]


def gpu_names() -> list[str]:
    return [name for name, _ in _gpus()]


def tensorflow_on_cpu() -> bool:
    return keras.backend.backend() == "tensorflow" and not _gpus()


def _cpu_has_bfloat16() -> bool:
    cpu_info = Path("/proc/cpuinfo")
    return cpu_info.exists() and "avx512_bf16" in cpu_info.read_text()


def choose_precision(requested: str = "auto") -> str:
    """The Keras dtype policy to train in. Half precision only pays where the hardware computes in it."""
    if requested != "auto":
        return requested
    if gpus := _gpus():
        capability = gpus[0][1]
        return "mixed_bfloat16" if capability >= 8 else "mixed_float16" if capability >= 7 else "float32"
    if tensorflow_on_cpu() and _cpu_has_bfloat16():
        from kneekit.models.tensorflow_cpu import has_onednn

        if has_onednn():
            return "mixed_bfloat16"
    return "float32"
