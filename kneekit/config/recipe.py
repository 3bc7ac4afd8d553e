"""A recipe says how to train. It is data: a TOML file whose fields are the ones below."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any, Literal

from pydantic import BaseModel, ConfigDict, Field, ValidationError

from kneekit.config.errors import KneekitError, unknown_name
from kneekit.config.files import PACKAGE, read_toml

NAMED_DATASETS = ("demo", "phantom", "digital", "oai")
BUILT_IN = {path.stem: path for path in sorted((PACKAGE / "recipes").glob("*.toml"))}


class Recipe(BaseModel):
    """Every choice that changes what a network learns. docs/recipes.md explains each field.

    A field that is added needs a default that does what was done without it: stored runs get that default.
    """

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)

    height: int = Field(ge=32, le=1024)
    width: int = Field(ge=32, le=1024)
    keep_rows: float = Field(gt=0, le=1)
    keep_columns: float = Field(gt=0, le=1)
    fix_negatives: bool
    framing: Literal["none", "edges", "finder"] = "none"
    two_knees: Literal["stop", "left", "right"] = "stop"
    clahe_clip: float = Field(ge=0)
    clahe_tiles: int = Field(ge=1, le=32)

    smote_target: float = Field(ge=0, le=100_000)
    smote_neighbours: int = Field(ge=1)

    rotation: float = Field(ge=0, le=180)
    shift: float = Field(ge=0, lt=1)
    zoom: float = Field(ge=0, lt=1)
    shear: float = Field(ge=0, le=45)
    flip: bool
    fill: Literal["nearest", "reflect", "black"]
    interpolation: Literal["linear", "cubic"]
    brightness: float = Field(ge=0, le=1)
    contrast: float = Field(ge=0, lt=1)

    head_units: int = Field(ge=0, le=8192)
    head_activation: Literal["relu", "swish", "linear"]
    dropout: float = Field(ge=0, lt=1)
    stochastic_depth: bool
    frozen_stages: int = Field(ge=0, le=5)
    batch_norm_momentum: float = Field(ge=0, lt=1)

    epochs: int = Field(ge=1, le=10_000)
    preview_epochs: int = Field(default=0, ge=0, le=10_000)
    batch_size: int = Field(ge=2, le=4096)
    learning_rate: float = Field(gt=0, le=1)
    weight_decay: float = Field(ge=0)
    schedule: Literal["plateau", "one_cycle", "constant"]
    plateau_patience: int = Field(ge=1)
    plateau_factor: float = Field(gt=0, le=1)
    early_stop_patience: int = Field(ge=0)
    label_smoothing: float = Field(ge=0, lt=1)
    ordinal_smoothing: float = Field(ge=0, lt=0.5)
    precision: Literal["auto", "float32", "mixed_bfloat16", "mixed_float16"]
    flip_average: bool

    vote_ties: Literal["by_protocol", "lowest", "mean_score"]
    meta_inputs: Literal["probabilities", "votes"]
    feature_epochs: int = Field(ge=1, le=10_000)

    def changed(self, **fields: Any) -> "Recipe":
        """A checked copy with some fields replaced."""
        return _validated(_merged(self.model_dump(), fields))


def load_recipe(source: str, dataset: str = "") -> Recipe:
    """Read a built-in recipe by name, or a TOML file, with the fields of its `[dataset]` table applied."""
    return _validated(_fields(source, dataset))


def _fields(source: str, dataset: str) -> dict[str, Any]:
    if source not in BUILT_IN and not source.lower().endswith(".toml"):
        raise unknown_name("recipe", source, [*BUILT_IN, "FILE.toml"])
    fields = read_toml(BUILT_IN.get(source, Path(source).expanduser()))
    tables = {name: fields.pop(name) for name in list(fields) if isinstance(fields[name], dict)}
    for name in tables.keys() - set(NAMED_DATASETS):
        raise unknown_name(f"dataset table in {source}:", name, NAMED_DATASETS)
    base = str(fields.pop("extends", "" if source == "paper" else "paper"))
    if base and base not in BUILT_IN:
        raise unknown_name("recipe to extend", base, BUILT_IN)
    # `demo` holds the knees of `digital`, so it is trained alike unless its own table says otherwise.
    own = (tables.get("digital", {}) if dataset == "demo" else {}) | tables.get(dataset, {})
    return _merged(_fields(base, dataset) if base else {}, fields | own)


def _merged(base: dict[str, Any], changes: dict[str, Any]) -> dict[str, Any]:
    """Whoever names the epochs gets them for every backbone, unless she names a preview too."""
    return base | ({"preview_epochs": 0} if "epochs" in changes else {}) | changes


def _validated(fields: Mapping[str, Any]) -> Recipe:
    for name in fields.keys() - Recipe.model_fields.keys():
        raise unknown_name("recipe field", name, Recipe.model_fields)
    try:
        return Recipe(**fields)
    except ValidationError as error:
        raise KneekitError(f"Bad recipe value. {describe_faults(error)}") from None


def describe_faults(error: ValidationError) -> str:
    return "; ".join(f"{fault['loc'][0]}={fault['input']!r}: {fault['msg']}" for fault in error.errors())
