"""The store's layout, and the JSON file that says what it holds and how it was made."""

import hashlib
import json
from pathlib import Path
from typing import Annotated, Any

from pydantic import BaseModel, Field, ValidationError, field_validator

from nmf_core.catalog import CarriedColumn, CutResult, JoinResult, Reading
from nmf_core.channels.corrections import Corrections
from nmf_core.channels.support import Support, label_caveats
from nmf_core.display import Summary, counted, readable
from nmf_core.errors import InputError
from nmf_core.io.files import MANIFEST_FILE, STORE_FORMAT, sha256
from nmf_core.io.memory_table import CatalogSource
from nmf_core.settings import Settings

FORMAT_VERSION = 2
STARS_FILE = "stars.parquet"
POTENTIAL_FILE = "potential.parquet"
_CHECKSUM = "checksum"


class InputFile(BaseModel, frozen=True):
    """The name, size and checksum of a file that stars were read from.

    With `in_memory` there was no file, and the size and checksum are those of the table's columns.
    """

    name: str
    bytes: int
    sha256: str
    in_memory: bool = False

    @classmethod
    def of(cls, source: CatalogSource) -> "InputFile":
        """Measure and hash a file or a table in memory."""
        if isinstance(source, Path):
            return cls(name=source.name, bytes=source.stat().st_size, sha256=sha256(source))
        size, checksum = source.fingerprint()
        return cls(name=source.name, bytes=size, sha256=checksum, in_memory=True)


class ModelSummary(BaseModel, frozen=True):
    """What a store's manifest records about one model.

    Attributes
    ----------
    loss : float
        The sum of chi^2 over the training stars.
    names : list of str
        The suggested names of the channels.
    stars : int
        How many stars have fractions.
    starts, finds : int
        The random starts made, and how many of them found this fit.
    tie_broken : bool
        Whether other patterns fit as well, so that the tightest cone around the stars was taken.
    doubt : str or None
        Why the stars do not support this M, or why the channels are not determined.
    training_stars : int or None
        How many stars the patterns were learned on. None stands for `stars`.
    corrections : Corrections
        The zero points, trends and added error that are applied before the fit.
    global_offset : float or None
        What the global shift subtracts, in dex. None under the per-star shift.
    support : Support or None
        The verdict on M. None in a store of format 1, whose models were not tested.
    """

    loss: float
    names: list[str]
    stars: int
    starts: int
    finds: int
    tie_broken: bool
    doubt: str | None
    training_stars: int | None = None
    corrections: Corrections = Corrections()
    global_offset: float | None = None
    support: Support | None = None

    @property
    def caveats(self) -> dict[str, str]:
        """A clause for each of "not supported", "not tested" and "not determined" that applies."""
        return label_caveats(len(self.names), self.doubt, self.support)


class PotentialSummary(BaseModel, frozen=True):
    """A potential other than MWPotential2014, whose values on a grid are in `POTENTIAL_FILE`."""

    description: str
    """Its galpy components."""
    zero_at_infinity: bool
    """False if it rises without limit; `energy` then has galpy's zero point."""


@readable
class Manifest(BaseModel, frozen=True):
    """What a store holds and how it was made: the content of its manifest.json.

    Attributes
    ----------
    format, format_version : str, int
        What marks the folder as a store, and the version of its layout.
    created : str
        The time of writing, in ISO 8601.
    synthetic : bool
        Whether the stars are simulated.
    inputs : list of InputFile
        The catalogue, then the joined files.
    settings : Settings
        The settings that were applied.
    rows, stars : int
        The catalogue's rows, and the stars that were kept.
    readings : list of Reading
        Which column was taken for what, in the order of `inputs`.
    carried : dict
        The origin and unit of each column that was carried from an input.
    cuts, joins : list
        What each cut removed, and what each join matched.
    notes, warnings : list of str
        What `precompute` reported.
    elements : list of str
        The symbols of the stored elements.
    orbits : dict
        The number of stars with each orbit status.
    potential : PotentialSummary or None
        The potential, unless it is MWPotential2014.
    models : dict
        A `ModelSummary` for each M.
    versions : dict
        The version of each library that was used.
    files : dict
        The SHA-256 of each Parquet file. A store in memory has one, of its stars and settings.
    """

    format: str = STORE_FORMAT
    format_version: int = FORMAT_VERSION
    created: str
    synthetic: bool
    inputs: Annotated[list[InputFile], Field(min_length=1)]
    settings: Settings
    rows: int
    readings: list[Reading] = []
    carried: dict[str, CarriedColumn] = {}
    cuts: Annotated[list[CutResult], Field(min_length=1)]
    joins: list[JoinResult]
    notes: list[str]
    warnings: list[str] = []
    stars: int
    elements: list[str]
    orbits: dict[str, int]
    potential: PotentialSummary | None = None
    models: dict[int, ModelSummary]
    versions: dict[str, str]
    files: dict[str, str] = {}

    @field_validator("settings", mode="before")
    @classmethod
    def _default_to_every_distance(cls, settings: Any) -> Any:
        """Set `min_parallax_snr` to 0 where it is absent, as release 0.1.0 used every distance."""
        return {"min_parallax_snr": 0} | settings if isinstance(settings, dict) else settings

    def _summary(self) -> Summary:
        facts = {
            "made from": self.origin,
            "rows removed": {cut.name: cut.removed for cut in self.cuts if cut.removed},
            "elements": " ".join(self.elements),
            "stars with orbits": self.orbits.get("ok", 0),
            "M": tuple(self.models),
        }
        return Summary(f"Store of {counted(self.stars, self.synthetic)}", facts, self.warnings)

    @property
    def origin(self) -> str:
        """The catalogue and its number of rows, in words."""
        return f"{self.rows:,} rows of {self.inputs[0].name}"

    @property
    def expected_files(self) -> list[str]:
        """The names of the Parquet files that the store must have."""
        per_model = [name(m) for m in self.models for name in (fits_file, patterns_file)]
        return [STARS_FILE, *per_model, *([POTENTIAL_FILE] if self.potential else [])]


def read_manifest(folder: Path) -> Manifest:
    """Read a store's manifest, and refuse one that has changed since it was written."""
    content = read_marked_manifest(folder)
    version = content.get("format_version")
    if isinstance(version, int) and version > FORMAT_VERSION:
        raise InputError(
            f"{folder} has store format {version}, and this release reads up to "
            f"{FORMAT_VERSION}: upgrade decoded-abundances"
        )
    try:
        manifest = Manifest.model_validate(content)
    except ValidationError as error:
        field = ".".join(map(str, error.errors()[0]["loc"]))
        raise damaged(folder, f"{field} in {MANIFEST_FILE} is missing or invalid") from None
    if not manifest.models:
        raise damaged(folder, f"{MANIFEST_FILE} lists no models")
    for n_channels, summary in manifest.models.items():
        if len(summary.names) != n_channels:
            raise damaged(folder, f"M={n_channels} has {len(summary.names)} names")
    has_checksum = version != 1 or _CHECKSUM in content
    if has_checksum and content.get(_CHECKSUM) != _checksum(content):
        raise damaged(folder, f"{MANIFEST_FILE} has changed, and does not match its checksum")
    return manifest


def write_manifest(folder: Path, manifest: Manifest) -> None:
    """Write the manifest into a store's folder, with the checksum of its own content."""
    content = json.loads(manifest.model_dump_json())
    text = json.dumps(content | {_CHECKSUM: _checksum(content)}, indent=2, ensure_ascii=False)
    (folder / MANIFEST_FILE).write_text(text, encoding="utf-8")


def fits_file(n_channels: int) -> str:
    """Return the name of the file with each star's fit at this M."""
    return f"channels_{n_channels}.parquet"


def patterns_file(n_channels: int) -> str:
    """Return the name of the file with the patterns at this M."""
    return f"patterns_{n_channels}.parquet"


def read_marked_manifest(folder: Path) -> dict[str, Any]:
    """Return the manifest's JSON unvalidated, if it marks the folder as a store of any version."""
    path = folder / MANIFEST_FILE
    if not folder.exists():
        raise InputError(f"there is no store at {folder}; make one with `decoded precompute`")
    if not path.is_file():
        raise InputError(f"{folder} is not a store: it is not a folder with a {MANIFEST_FILE}")
    try:
        content = json.loads(path.read_bytes())
    except (OSError, ValueError) as error:
        raise damaged(folder, f"{MANIFEST_FILE} cannot be read ({error})") from None
    if not isinstance(content, dict) or content.get("format") != STORE_FORMAT:
        raise InputError(f"{folder} is not a store: its {MANIFEST_FILE} is another program's")
    return content


def damaged(folder: Path, cause: str) -> InputError:
    """Return the error for a store that cannot be trusted, with what to do about it."""
    return InputError(f"the store {folder} is damaged: {cause}; copy it again or rebuild it")


def _checksum(content: dict[str, Any]) -> str:
    """Hash what the file says, however it is laid out.

    The file's fields are hashed, not `Manifest`'s, so a field that a later release adds with a
    default leaves earlier stores valid.
    """

    def number(text: str) -> float:
        # JSON tools differ on whether they write 8.0 or 8.
        return int(value) if (value := float(text)).is_integer() else value

    fields = {name: value for name, value in content.items() if name != _CHECKSUM}
    canonical = json.loads(json.dumps(fields), parse_float=number)
    return hashlib.sha256(json.dumps(canonical, sort_keys=True).encode()).hexdigest()
