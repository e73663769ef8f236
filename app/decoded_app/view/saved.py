"""A whole view as data: the content of a view file and of a link."""

import hashlib
import json
import re
import zlib
from base64 import urlsafe_b64decode, urlsafe_b64encode
from typing import Annotated, Any, Literal

from pydantic import BaseModel, ConfigDict, Field, FiniteFloat, ValidationError

from decoded_app.view.pieces import MOST_DERIVED, MOST_PARTS, MOST_SUBSETS, Name, Part, Subset
from decoded_app.view.planes import N_VIEWS, Plane, Window
from nmf_core.errors import InputError
from nmf_core.limits import DEFAULT_CHI2_MAX, DEFAULT_GROUPS, FEWEST_GROUPS, MOST_GROUPS
from nmf_core.store import Model, Store
from nmf_core.trust import Recipe

FORMAT = "decoded-abundances view"
FORMAT_VERSION = 2
LARGEST_FILE = 64_000_000
"""In bytes. The longest list of Gaia ids fits in every subset, beside the largest upload."""
LONGEST_LINK = 6000
"""Of the token, in characters. Proxies refuse addresses of over 8 kB."""
_LARGEST_UNPACKED_LINK = 200_000
MOST_REFITS = 6
CHI2_LIMITS = (0.01, 1e6)
_HOLDING_COLUMNS = {"planes", "colour_column", "parts", "subsets", "derived"}
_DISPENSABLE: dict[str, dict[str, Any]] = {
    "the subsets": {"subsets": ()},
    "the selection": {"parts": ()},
    "the derived columns and options": {"derived": {}, "options": {}},
    "the refits": {"refits": {}},
}
"""What a link that is too long gives up, in this order."""


class _Data(BaseModel):
    model_config = ConfigDict(frozen=True, ser_json_bytes="base64", val_json_bytes="base64")


class StoreMark(_Data):
    """Identifies the store that a view was made on."""

    catalog: str
    stars: int
    fingerprint: str

    @classmethod
    def of(cls, store: Store) -> "StoreMark":
        checksums = json.dumps(store.manifest.files, sort_keys=True).encode()
        return cls(
            catalog=store.manifest.inputs[0].name,
            stars=len(store),
            fingerprint=hashlib.sha256(checksums).hexdigest()[:16],
        )


class SavedUpload(_Data):
    """An uploaded table, as the file that it came in."""

    name: str
    content: bytes


class SavedView(_Data):
    """Fields mean what those of the same name in `ViewState` do."""

    format: Literal["decoded-abundances view"]
    format_version: int
    store: StoreMark
    model: Model
    planes: Annotated[tuple[Plane, ...], Field(min_length=N_VIEWS, max_length=N_VIEWS)]
    zooms: dict[int, Window] = {}
    page: str = "Explore"
    figures: dict[str, str] = {}
    options: dict[str, int | FiniteFloat | str] = {}
    use_chi2_cut: bool = True
    chi2_limit: Annotated[float, Field(ge=CHI2_LIMITS[0], le=CHI2_LIMITS[1])] = DEFAULT_CHI2_MAX
    k: Annotated[int, Field(ge=FEWEST_GROUPS, le=MOST_GROUPS)] = DEFAULT_GROUPS
    show_groups: bool = False
    colour_mode: str = "One channel"
    colour_channel: str = "f1"
    colour_minus: str = "f1"
    colour_column: str = "fe_h"
    drag: str = "Box"
    parts: Annotated[tuple[Part, ...], Field(max_length=MOST_PARTS)] = ()
    subsets: Annotated[tuple[Subset, ...], Field(max_length=MOST_SUBSETS)] = ()
    derived: Annotated[dict[Name, str], Field(max_length=MOST_DERIVED)] = {}
    renamed: tuple[tuple[Model, str, Name], ...] = ()
    """The model, the channel and the visitor's name for it."""
    refits: Annotated[dict[Name, Recipe], Field(max_length=MOST_REFITS)] = {}
    upload: SavedUpload | None = None
    upload_withheld: bool = False
    """Whether the view was made with an upload that it does not include."""
    left_out: tuple[str, ...] = ()
    """What was too large for a link."""

    @property
    def may_be_slow(self) -> bool:
        """Whether showing it may take a fit, a clustering or the errors of every star."""
        columns = self.model_dump_json(include=_HOLDING_COLUMNS)
        return bool(self.refits or self.upload or re.search(r"e_f[0-9]|group", columns))

    def to_file(self) -> bytes:
        """Return the content of a view file, or raise an InputError if it is too large."""
        content = self.model_dump_json().encode()
        if len(content) > LARGEST_FILE:
            raise InputError(f"The view is over {LARGEST_FILE // 10**6} MB: remove a list of ids.")
        return content

    @classmethod
    def from_file(cls, content: bytes, what: str = "The file") -> "SavedView":
        """Read a view of this or an earlier format. `what` names it in an InputError."""
        if len(content) > LARGEST_FILE:
            raise InputError(f"{what} is over {LARGEST_FILE // 10**6} MB, so it is no saved view.")
        try:
            fields = json.loads(content)
        except (ValueError, RecursionError):
            fields = None
        if not isinstance(fields, dict) or fields.get("format") != FORMAT:
            raise InputError(f"{what} is not a saved view, or has been cut short.")
        version = fields.get("format_version")
        if isinstance(version, int) and version > FORMAT_VERSION:
            raise InputError(f"{what} is from a later release: upgrade decoded-abundances.")
        if version == 1:
            fields = _from_version_1(fields)
        try:
            return cls.model_validate_json(json.dumps(fields))
        except ValidationError as error:
            problem = error.errors()[0]
            field = ".".join(map(str, problem["loc"][:3]))[:60]
            raise InputError(f"{what} is damaged: {field}: {problem['msg'][:200]}.") from None

    def token(self) -> str:
        """All of the view, as text that is safe in an address."""
        content = self.model_dump_json().encode()
        return urlsafe_b64encode(zlib.compress(content)).decode().rstrip("=")

    @classmethod
    def from_token(cls, token: str, largest: int = _LARGEST_UNPACKED_LINK) -> "SavedView":
        """Read the text that `token` wrote, unpacking at most `largest` bytes."""
        unpacker = zlib.decompressobj()
        token = token[:-1] if len(token) % 4 == 1 else token  # cut within a byte
        try:
            content = unpacker.decompress(urlsafe_b64decode(token + "=="), largest)
        except (ValueError, zlib.error):
            raise InputError("The link is damaged.") from None
        if len(content) == largest:
            raise InputError(f"The link unpacks to over {largest:,} bytes, which is the limit.")
        if not unpacker.eof:
            raise InputError("The link has been cut short.")
        return cls.from_file(content, "The link")

    def without_upload(self) -> "SavedView":
        """Return the view with nothing of its upload, not even the file's name."""
        withheld = {"upload": None, "upload_withheld": True}
        return self.model_copy(update=withheld) if self.upload else self

    def for_link(self) -> "SavedView":
        """Drop the upload, and what would make the address too long, which `left_out` names."""
        view = self.without_upload()
        for label, changes in _DISPENSABLE.items():
            if view._fits_a_link():
                break
            if any(getattr(view, name) for name in changes):
                view = view.model_copy(update={**changes, "left_out": (*view.left_out, label)})
        return view

    def missing(self, whole: "SavedView") -> dict[str, Any]:
        """The fields that this link left out, as `whole` has them."""
        names = [name for label in self.left_out for name in _DISPENSABLE.get(label, ())]
        names += ["upload"] if self.upload_withheld else []
        return {name: getattr(whole, name) for name in names}

    def _fits_a_link(self) -> bool:
        pieces: list[Part | Subset] = [*self.parts, *self.subsets]
        if sum(piece.selection.size().characters for piece in pieces) > 2 * _LARGEST_UNPACKED_LINK:
            return False  # without writing out megabytes of ids
        small = len(self.model_dump_json().encode()) < _LARGEST_UNPACKED_LINK
        return small and len(self.token()) <= LONGEST_LINK


def _from_version_1(fields: dict[str, Any]) -> dict[str, Any]:
    """Migrate a view of format 1 to format 2.

    Its selections stay as they are, and so keep their stars: a `not` does not become a
    `complement`. `Part` adds the missing M to its labels. A link that had no room for its
    upload counts as withholding it.
    """
    left_out = fields.get("left_out")
    if isinstance(left_out, list) and "the uploaded stars" in left_out:
        others = [label for label in left_out if label != "the uploaded stars"]
        fields = fields | {"left_out": others, "upload_withheld": True}
    return fields | {"format_version": 2}
