"""The peer of `kneekit grade`: timm runs the shipped weights, with the kit's own reading, finding and framing.

It gets every advantage that we know: BatchNorm folded, channels last, and all calls gathered into batches.
"""

import csv
import queue
import sys
import threading
from concurrent.futures import Future, ThreadPoolExecutor
from pathlib import Path
from typing import Any

import numpy as np
import timm
import torch

from kneekit.datasets import finder
from kneekit.datasets.framing import frame_knee
from kneekit.datasets.images import read_image
from kneekit.datasets.runtime import MODELS
from kneekit.grading.shipped import COLUMNS, ROWS
from kneekit.grading.sights import sights_in

FILES_AT_ONCE = 32


def network(name: str) -> torch.nn.Module:
    """Without weights. Each convolution has a bias in place of its BatchNorm."""
    with torch.device("meta"):
        model = timm.create_model("tf_efficientnetv2_b0", num_classes=5)
        for parent in list(model.modules()):
            for key, child in parent.named_children():
                if isinstance(child, torch.nn.BatchNorm2d):
                    setattr(parent, key, child.act)
                elif isinstance(child, torch.nn.Conv2d):
                    child.bias = torch.nn.Parameter(torch.empty(child.out_channels))
        if name == "grader":
            return model
        head = torch.nn.Conv2d(112, 96, 3, padding=1), torch.nn.SiLU(), torch.nn.Conv2d(96, 6, 1)
        return torch.nn.Sequential(model.conv_stem, model.bn1, *model.blocks[:5], *head)


def convert(folder: Path) -> None:
    """The ONNX files hold the layers in timm's order."""
    import onnx

    folder.mkdir()
    for name in "finder", "grader":
        graph, model = onnx.load(MODELS / f"{name}.onnx").graph, network(name)
        stored = {one.name: onnx.numpy_helper.to_array(one).astype("f4") for one in graph.initializer}
        stored |= {node.output[0]: stored[node.input[0]] for node in graph.node[1:] if node.op_type == "Cast"}
        layers = [node for node in graph.node if node.op_type in ("Conv", "Gemm")]
        arrays = [
            stored[key].T if node.op_type == "Gemm" else stored[key]
            for node in layers
            for key in node.input[1:]
        ]
        tensors = [torch.tensor(array.copy()) for array in arrays]
        torch.save(dict(zip(model.state_dict(), tensors, strict=True)), folder / name)


class Network:
    """One of the two, on 8-bit images."""

    def __init__(self, name: str, weights: Path, precision: torch.dtype) -> None:
        self.model, self.precision = network(name), precision
        self.model.load_state_dict(torch.load(weights / name), assign=True)
        self.model.eval().to(precision, memory_format=torch.channels_last)
        self.scaling = [
            255 * torch.tensor(one)[:, None, None]
            for one in (timm.data.IMAGENET_DEFAULT_MEAN, timm.data.IMAGENET_DEFAULT_STD)
        ]

    @torch.inference_mode()
    def __call__(self, images: np.ndarray) -> np.ndarray:
        x = (torch.from_numpy(images)[:, None] - self.scaling[0]) / self.scaling[1]
        return self.model(x.to(self.precision, memory_format=torch.channels_last)).float().numpy()


def serve(requests: "queue.SimpleQueue[tuple[Any, np.ndarray, Future[np.ndarray]]]") -> None:
    """Answer the threads, each time with the largest batch that their requests make."""
    waiting: list[Any] = []
    while True:
        while not waiting or not requests.empty():
            waiting.append(requests.get())
        kinds = [(model, images.shape) for model, images, _ in waiting]
        commonest = max(kinds, key=kinds.count)
        batch = [one for one, kind in zip(waiting, kinds, strict=True) if kind == commonest]
        waiting = [one for one, kind in zip(waiting, kinds, strict=True) if kind != commonest]
        outputs = commonest[0](np.concatenate([images for _, images, _ in batch]))
        for (*_, answer), output in zip(batch, np.split(outputs, len(batch)), strict=True):
            answer.set_result(output)


def grade(precision: str, weights: Path, out: Path, files: list[str]) -> None:
    finding, grading = (Network(name, weights, getattr(torch, precision)) for name in ("finder", "grader"))
    requests: Any = queue.SimpleQueue()
    threading.Thread(target=serve, args=[requests], daemon=True).start()

    def ask(model: Network, images: np.ndarray) -> np.ndarray:
        requests.put((model, images, answer := Future[np.ndarray]()))
        return answer.result()

    def rows(file: str) -> list[list[object]]:
        image, found = read_image(file), []
        for sight in sights_in(
            image, finder.search(image), lambda knee: frame_knee(image, knee, ROWS, COLUMNS)
        ):
            if sight.view is not None:
                chances = (
                    torch.tensor(ask(grading, np.stack([sight.view, sight.view[:, ::-1]]))).softmax(1).mean(0)
                )
                found.append([file, int(chances.argmax()), *chances.tolist()])
        return found

    finder.infer = lambda path, images: [ask(finding, images)]
    with ThreadPoolExecutor(FILES_AT_ONCE) as pool, out.open("w", newline="") as table:
        header = ["image", "grade", "p0", "p1", "p2", "p3", "p4"]
        csv.writer(table).writerows([header, *(row for some in pool.map(rows, files) for row in some)])


if __name__ == "__main__":
    if sys.argv[1] == "convert":
        convert(Path(sys.argv[2]))
    else:
        grade(sys.argv[1], Path(sys.argv[2]), Path(sys.argv[3]), sys.argv[4:])
