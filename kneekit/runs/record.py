"""run.json as typed values. docs/run-folder.md describes each key.

A key that is added needs a default, which a run stored without it gets.
"""

import json
from pathlib import Path
from typing import Any

from pydantic import BaseModel, ConfigDict

from kneekit.config.errors import DamagedError, KneekitError, option
from kneekit.config.files import write_bytes
from kneekit.config.protocol import Fold, Protocol
from kneekit.config.recipe import Recipe
from kneekit.datasets.cropping import Crop

FORMAT = 1
RANDOM = "random"  # as a source of initial weights
ALL_MODELS = "all models"


class _Part(BaseModel):
    model_config = ConfigDict(extra="allow")  # What a later version has added is written back.


class StoredSettings(_Part):
    dataset: str
    recipe: str
    protocol: Protocol
    seed: int
    split_seed: int | None = None
    fold: Fold | None = None
    columns: dict[str, str] | None = None
    overridden: dict[str, Any]
    fields: Recipe

    @property
    def seed_of_split(self) -> int:
        return self.seed if self.split_seed is None else self.split_seed


class Patients(_Part):
    sources: list[str]
    images_without: int
    leaked_test: list[int]  # positions in the test set
    leaked_val: int
    test_images: int
    given_test_in_training: int
    evidence: str | None = None  # a digest of what this was worked out from


class Columns(_Part):
    used: dict[str, str]
    unused: list[str]


class Data(_Part):
    fingerprint: str
    images: int
    digests: dict[str, str] | None = None
    typical_outline: list[float] | None = None
    crop: Crop | None = None
    split_digest: str | None = None
    split_rows: int | None = None
    columns: Columns | None = None
    patients: Patients | None = None


class Design(_Part):
    """What tells one model of the user's from another."""

    digest: str
    sample_loss: float


class Training(_Part):
    weights: str
    backend: str = ""
    device: str = ""
    precision: str = ""
    trained_in: str | None = None
    design: Design | None = None


class Record(_Part):
    format: int = FORMAT
    settings: StoredSettings
    data: Data
    backbones: dict[str, Training] = {}
    fusions: dict[str, list[str]] = {}  # their members, best first
    outside_members: dict[str, dict[str, str]] = {}  # fusion: digests of its members from elsewhere
    epochs: dict[str, int] = {}
    preferred: str | None = None
    preferred_among: str | None = None
    versions: dict[str, str]
    hardware: dict[str, Any] = {}

    @classmethod
    def read(cls, path: Path) -> "Record":
        try:
            stored = json.loads(path.read_bytes())
            if stored["format"] != FORMAT:
                raise KneekitError(
                    f"{path} has format {stored['format']}, and this kneekit reads {FORMAT}. Upgrade kneekit."
                )
            for name in set(stored["settings"]["fields"]) - Recipe.model_fields.keys():
                raise KneekitError(f"{path} has the recipe field '{name}', which is new. Upgrade kneekit.")
            return cls.model_validate(stored)
        except (ValueError, KeyError, TypeError) as error:
            way_out = (
                f"Put back a copy of it, or start again with {option('restart', True)} (no model is deleted)."
            )
            raise DamagedError(path, "it is cut short, or was not written by kneekit", way_out) from error

    def write(self, path: Path) -> None:
        stored = self.model_dump(mode="json", exclude_none=True) | {"preferred": self.preferred}
        write_bytes(path, json.dumps(stored, indent=1).encode() + b"\n")
