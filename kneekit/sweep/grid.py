"""A sweep file: the notebooks' parameters, of which seven may be lists."""

import itertools
import os
import re
from pathlib import Path
from typing import Any

from kneekit.config.errors import KneekitError, unknown_name
from kneekit.config.files import read_toml
from kneekit.config.recipe import BUILT_IN, NAMED_DATASETS
from kneekit.config.settings import Settings

AXES = ("dataset", "recipe", "columns", "protocol", "seed", "split_seed", "fold")
MAX_RUNS = 1000
_PARAMETERS = [name for name in Settings.model_fields if name not in ("out", "restart")]
_NOT_PATHS = {"dataset": NAMED_DATASETS, "recipe": tuple(BUILT_IN), "data_dir": (), "weights_dir": ()}


def _anchored(name: str, value: Any, folder: Path) -> Any:
    """A path in the file is relative to the file. Workers get it in full, since they start elsewhere."""
    if name not in _NOT_PATHS or value in _NOT_PATHS[name]:
        return value
    path = (folder / Path(str(value)).expanduser()).resolve()
    return str(path) if path.exists() or name.endswith("_dir") else value  # Else it is a misspelt name.


def read_grid(file: Path, out: Path) -> list[Settings]:
    """The checked settings of every run, each with its own folder in `out`."""
    parameters = read_toml(file)
    for name in parameters.keys() - set(_PARAMETERS):
        raise unknown_name(f"parameter in {file}:", name, _PARAMETERS)
    if data_dir := os.environ.get(
        "KNEEKIT_DATA"
    ):  # A cluster's workers do not inherit this shell's variables.
        parameters.setdefault("data_dir", Path(data_dir).expanduser().resolve())
    choices = {
        name: value if name in AXES and isinstance(value, list) else [value]
        for name, value in parameters.items()
    }
    grid = list(itertools.islice(itertools.product(*choices.values()), MAX_RUNS + 1))
    if not 1 <= len(grid) <= MAX_RUNS:
        raise KneekitError(
            f"{file} must describe from 1 to {MAX_RUNS:,} runs, and no list in it may be empty."
        )
    runs: dict[str, Settings] = {}
    for values in grid:
        settings = Settings.parse(
            {name: _anchored(name, value, file.parent) for name, value in zip(choices, values, strict=True)}
        )
        variants = choices.get("columns", [])
        name = settings.run_name
        if len(variants) > 1:
            number = variants.index(dict(zip(choices, values, strict=True))["columns"]) + 1
            name = re.sub(r"(-fold\d+of\d+)?$", rf"-columns{number}\1", name, count=1)
        if name in runs:
            raise KneekitError(f"{file} describes two runs with the one name {name}.")
        runs[name] = settings.model_copy(update={"out": out.resolve() / name})
    return list(runs.values())
