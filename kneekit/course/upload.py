"""A button in a notebook that hands an uploaded file to a function."""

import tempfile
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

from kneekit.datasets.images import UnreadableError
from kneekit.report.figures import has_reader


def _show_each(show: Callable[[Path], object], uploaded: Any) -> None:
    # ipywidgets 7, which Colab has, keeps the files in a dictionary by name.
    files = (
        [{"name": name, **file} for name, file in uploaded.items()]
        if isinstance(uploaded, Mapping)
        else uploaded
    )
    for file in files:
        with tempfile.TemporaryDirectory() as folder:
            path = Path(folder) / Path(file["name"]).name
            path.write_bytes(file["content"])
            try:
                show(path)
            except UnreadableError as error:
                print(f"{path.name} cannot be read: {error.reason}.")


def upload(show: Callable[[Path], object]) -> None:
    """`show` gets the path of a copy, which is deleted afterwards. What it displays appears under the button."""
    if not has_reader():
        print("Run this cell in JupyterLab or Colab, and a button for your file appears here.")
        return
    from IPython.display import display
    from ipywidgets import FileUpload, Output, VBox

    button, output = FileUpload(description="Upload a film", layout={"width": "auto"}), Output()

    def on_upload(change: Any) -> None:
        output.clear_output()
        with output:
            _show_each(show, change["new"])

    button.observe(on_upload, "value")
    display(VBox([button, output]))
