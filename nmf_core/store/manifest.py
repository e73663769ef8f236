"""The store's layout, and the JSON file that says what it holds and how it was made."""

import json
from pathlib import Path
from typing import Annotated, Any

from pydantic import BaseModel, Field, ValidationError

from nmf_core.catalog import CarriedColumn, CutResult, JoinResult, Reading
from nmf_core.channels.corrections import Corrections
from nmf_core.errors import InputError
from nmf_core.settings import Settings

FORMAT = "decoded-abundances store"
FORMAT_VERSION = 1
MANIFEST_FILE = "manifest.json"
STARS_FILE = "stars.parquet"


def fits_file(n_channels: int) -> str:
    return f"channels_{n_channels}.parquet"


def patterns_file(n_channels: int) -> str:
    return f"patterns_{n_channels}.parquet"


class InputFile(BaseModel, frozen=True):
    name: str
    bytes: int
    sha256: str


class ModelSummary(BaseModel, frozen=True):
    loss: float
    names: list[str]
    stars: int
    """How many have fractions."""
    starts: int
    finds: int
    tie_broken: bool
    doubt: str | None
    training_stars: int | None = None
    """How many the patterns were learned on, and `loss` sums over. None stands for `stars`."""
    corrections: Corrections = Corrections()
    global_offset: float | None = None
    """What the global shift subtracts; None under the per-star shift."""


class Manifest(BaseModel, frozen=True):
    format: str = FORMAT
    format_version: int = FORMAT_VERSION
    created: str
    synthetic: bool
    inputs: Annotated[list[InputFile], Field(min_length=1)]
    """The catalogue, then the joined files."""
    settings: Settings
    rows: int
    readings: list[Reading] = []
    """Which column was taken for what, in the order of `inputs`."""
    carried: dict[str, CarriedColumn] = {}
    cuts: Annotated[list[CutResult], Field(min_length=1)]
    joins: list[JoinResult]
    notes: list[str]
    warnings: list[str] = []
    stars: int
    elements: list[str]
    orbits: dict[str, int]
    """Stars by orbit status."""
    models: dict[int, ModelSummary]
    versions: dict[str, str]
    files: dict[str, str] = {}
    """The SHA-256 of each Parquet file."""

    @property
    def expected_files(self) -> list[str]:
        per_model = [name(m) for m in self.models for name in (fits_file, patterns_file)]
        return [STARS_FILE, *per_model]


def read_marked_manifest(folder: Path) -> dict[str, Any]:
    """The manifest's content, if it marks the folder as a store of any version."""
    path = folder / MANIFEST_FILE
    if not folder.exists():
        raise InputError(f"there is no store at {folder}; make one with `decoded precompute`")
    if not path.is_file():
        raise InputError(f"{folder} is not a store: it is not a folder with a {MANIFEST_FILE}")
    try:
        content = json.loads(path.read_bytes())
    except (OSError, ValueError) as error:
        raise damaged(folder, f"{MANIFEST_FILE} cannot be read ({error})") from None
    if not isinstance(content, dict) or content.get("format") != FORMAT:
        raise InputError(f"{folder} is not a store: its {MANIFEST_FILE} is another program's")
    return content


def read_manifest(folder: Path) -> Manifest:
    content = read_marked_manifest(folder)
    version = content.get("format_version")
    if isinstance(version, int) and version > FORMAT_VERSION:
        raise InputError(
            f"{folder} has store format {version}, and this release reads {FORMAT_VERSION}: "
            "upgrade decoded-abundances"
        )
    try:
        manifest = Manifest.model_validate(content)
    except ValidationError as error:
        field = ".".join(map(str, error.errors()[0]["loc"]))
        raise damaged(folder, f"{field} in {MANIFEST_FILE} is missing or invalid") from None
    if not manifest.models:
        raise damaged(folder, f"{MANIFEST_FILE} lists no models")
    return manifest


def damaged(folder: Path, cause: str) -> InputError:
    return InputError(f"the store {folder} is damaged: {cause}; copy it again or rebuild it")
