"""Replace the committed notebooks' outputs with those of a fresh default run."""

import tempfile
from pathlib import Path

import nbformat

from kneekit.course import run_course
from kneekit.files import NOTEBOOKS
from kneekit.settings import Settings


def copy_outputs(executed: Path, lesson: Path) -> None:
    """Take the outputs only. papermill's parameters and metadata hold this machine's paths."""
    notebook = nbformat.read(lesson, as_version=4)
    results = {cell.id: cell for cell in nbformat.read(executed, as_version=4).cells}
    for count, cell in enumerate((cell for cell in notebook.cells if cell.cell_type == "code"), start=1):
        cell.execution_count, cell.outputs = count, results[cell.id].outputs
        for output in cell.outputs:
            if "execution_count" in output:
                output.execution_count = count
    nbformat.write(notebook, lesson)


def main() -> None:
    with tempfile.TemporaryDirectory() as scratch:
        settings = Settings()
        run = run_course(Settings(out=Path(scratch) / settings.run_name))
        for lesson in NOTEBOOKS.glob("*.ipynb"):
            copy_outputs(run.file("notebooks", lesson.stem), lesson)


if __name__ == "__main__":
    main()
