"""What a run is. The command's flags and the notebooks' parameters are these same names."""

import re
from collections.abc import Mapping
from functools import cached_property
from pathlib import Path
from typing import Any

from pydantic import BaseModel, ConfigDict, Field, ValidationError, ValidationInfo, field_validator

from kneekit.config.backbones import BACKBONES, PAPER_BACKBONES, backbone_named, weights_files
from kneekit.config.columns import parse_columns
from kneekit.config.errors import KneekitError, option, unknown_name
from kneekit.config.protocol import Fold, Protocol
from kneekit.config.recipe import BUILT_IN, NAMED_DATASETS, Recipe, describe_faults, load_recipe

_FIRST_LESSON = "00_start_here.ipynb"


def _items(value: Any) -> list[str]:
    """A list, or the comma-separated text that a command line makes of one."""
    text = ",".join(map(str, value)) if isinstance(value, list | tuple) else str(value)
    # `papermill -p` passes a Python list or dictionary on as it was typed.
    text = re.sub(r"[\[\](){}'\"]", " ", text)
    return re.sub(r"\s*[=:]\s*", "=", text).replace(",", " ").split()


def _is_handout(folder: Path) -> bool:
    """Whether `kneekit init` copied the lessons here. A checkout has the package beside them."""
    return (folder / "notebooks" / _FIRST_LESSON).exists() and not (
        folder / "kneekit" / "__init__.py"
    ).exists()


def runs_folder() -> Path:
    """The one `runs` that `kneekit run` shares with the lessons, whichever of them came first."""
    # JupyterLab starts a lesson inside notebooks/, and `kneekit init DIR` puts that one folder further down.
    home = Path("..") if Path.cwd().name == "notebooks" and Path(_FIRST_LESSON).exists() else Path()
    below = [lesson.parents[1] for lesson in home.glob(f"*/notebooks/{_FIRST_LESSON}")]
    handouts = list(filter(_is_handout, below))
    homes = [home, *[home / ".."] * _is_handout(home), *handouts * (len(handouts) == 1)]
    return next((one for one in homes if any(one.glob("runs/*/run.json"))), home) / "runs"


class Settings(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid", coerce_numbers_to_str=True)

    dataset: str = "demo"
    data_dir: Path | None = None
    columns: dict[str, str] = Field(default_factory=dict)
    recipe: str = "quick"
    protocol: Protocol = Protocol.CLEAN
    backbones: tuple[str, ...] = PAPER_BACKBONES
    epochs: int | None = None
    override: dict[str, Any] = Field(default_factory=dict)
    seed: int = Field(default=0, ge=0, lt=2**31)
    split_seed: int | None = Field(default=None, ge=0, lt=2**31)
    fold: Fold | None = None
    out: Path | None = None
    weights_dir: Path | None = None
    from_scratch: tuple[str, ...] | None = None
    restart: bool = False

    @classmethod
    def parse(cls, values: Mapping[str, Any]) -> "Settings":
        """Check values as people type them. None and "" mean the default."""
        for name in values.keys() - cls.model_fields.keys():
            raise unknown_name("parameter", name, cls.model_fields)
        try:
            settings = cls(**{name: value for name, value in values.items() if value not in (None, "")})
        except ValidationError as error:
            raise KneekitError(f"Bad parameter. {describe_faults(error)}") from None
        if settings.weights_dir and not settings.weights_dir.is_dir():
            raise KneekitError(f"{option('weights_dir', str(settings.weights_dir))} is not a folder.")
        if not settings.backbones:
            raise KneekitError(f"{option('backbones')} needs at least one of {', '.join(PAPER_BACKBONES)}.")
        if settings.fold and settings.protocol.is_leaky:
            raise KneekitError(
                f"Folds keep patients and twins together, and {option('protocol', 'published')} does not. Drop one."
            )
        _ = settings.training_recipe  # A bad field fails here, and not in the middle of a run.
        return settings

    @field_validator("dataset", "recipe", mode="before")
    @classmethod
    def _as_text(cls, value: Any) -> str:
        return str(value)

    @field_validator("data_dir", "out", "weights_dir", mode="before")
    @classmethod
    def _as_path(cls, value: Any) -> Path:
        return Path(str(value)).expanduser()

    @field_validator("columns", mode="before")
    @classmethod
    def _roles(cls, value: Any) -> dict[str, str]:
        return parse_columns(value)

    @field_validator("protocol", mode="before")
    @classmethod
    def _known_protocol(cls, value: Any) -> Protocol:
        return Protocol(str(value))

    @field_validator("fold", mode="before")
    @classmethod
    def _one_of_the_folds(cls, value: Any) -> Fold | None:
        return None if value is None else Fold.parse(value)

    @field_validator("backbones", "from_scratch", mode="before")
    @classmethod
    def _known_backbones(cls, value: Any, field: ValidationInfo) -> tuple[str, ...]:
        keywords = {"none": (), "all": PAPER_BACKBONES if field.field_name == "backbones" else BACKBONES}
        names: set[str] = set()
        for word in _items(value):
            names.update(keywords[word.lower()] if word.lower() in keywords else [backbone_named(word)])
        return tuple(name for name in BACKBONES if name in names)

    @field_validator("override", mode="before")
    @classmethod
    def _field_value_pairs(cls, value: Any) -> Any:
        if isinstance(value, Mapping):
            return value
        for item in _items(value):
            if "=" not in item:
                raise KneekitError(
                    f"An override reads FIELD=VALUE, such as learning_rate=1e-4; got '{item}'."
                )
        return dict(item.split("=", 1) for item in _items(value))

    @cached_property
    def _base_recipe(self) -> Recipe:
        # A folder of one's own may be called demo too, and is not sized like the built-in one.
        is_namesake = self.dataset_name == "demo" != self.dataset
        return load_recipe(self.recipe, "" if is_namesake else self.dataset_name)

    @property
    def further_backbones(self) -> list[str]:
        return [name for name in self.backbones if name not in PAPER_BACKBONES]

    @property
    def changes(self) -> dict[str, Any]:
        """The fields of the recipe that the user has named."""
        return self.override | ({} if self.epochs is None else {"epochs": self.epochs})

    @cached_property
    def training_recipe(self) -> Recipe:
        return self._base_recipe.changed(**self.changes)

    @property
    def recipe_name(self) -> str:
        """A file may not borrow a built-in recipe's name."""
        stem = Path(self.recipe).stem
        return f"own_{stem}" if stem in BUILT_IN and self.recipe not in BUILT_IN else stem

    @property
    def overridden(self) -> dict[str, Any]:
        base, fields = self._base_recipe.model_dump(), self.training_recipe.model_dump()
        if fields["epochs"] != base["epochs"]:
            base["preview_epochs"] = 0  # Follows from the epochs, so the run's name need not say it.
        return {name: value for name, value in fields.items() if value != base[name]}

    @property
    def dataset_name(self) -> str:
        if self.dataset in NAMED_DATASETS:
            return self.dataset
        path = Path(self.dataset).expanduser().resolve()
        return (path.parent if path.is_file() else path).name

    @property
    def seed_of_split(self) -> int:
        return self.seed if self.split_seed is None else self.split_seed

    @property
    def run_name(self) -> str:
        suffixes = [f"split{self.split_seed}"] * (self.seed_of_split != self.seed)
        suffixes += [f"{name}{value}".lower() for name, value in self.overridden.items()]
        suffixes += [f"fold{self.fold.number}of{self.fold.total}"] if self.fold else []
        return "-".join([self.dataset_name, self.recipe_name, self.protocol, f"seed{self.seed}", *suffixes])

    @property
    def folder(self) -> Path:
        return self.out or runs_folder() / self.run_name

    def weights_in_folder(self, backbone: str) -> Path | None:
        paths = [self.weights_dir / name for name in weights_files(backbone)] if self.weights_dir else []
        return next(filter(Path.is_file, paths), None)

    def starts_from_random(self, backbone: str) -> bool:
        if self.from_scratch is not None:
            return backbone in self.from_scratch
        by_default = self.dataset in ("demo", "phantom") and BACKBONES[backbone].is_previewed
        return by_default and self.weights_in_folder(backbone) is None
