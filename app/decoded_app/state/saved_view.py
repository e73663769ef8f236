"""The saved form of a view, in a file or a link, and opening it again."""

import hashlib
import json
import re
import zlib
from base64 import urlsafe_b64decode, urlsafe_b64encode
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from math import inf
from typing import Annotated, Any, Literal, TypeVar

from pydantic import BaseModel, ConfigDict, Field, FiniteFloat, ValidationError

from decoded_app.dataset import Dataset
from decoded_app.figures.gallery import FIGURES, PAGES
from decoded_app.state.planes import N_VIEWS, ViewAxes, Window
from decoded_app.state.snapshot import (
    MOST_DERIVED,
    MOST_PARTS,
    MOST_SUBSETS,
    Name,
    Part,
    Subset,
    require_room,
)
from decoded_app.state.uploads import Upload
from decoded_app.state.view_state import ViewState
from nmf_core.errors import InputError
from nmf_core.limits import DEFAULT_CHI2_MAX, DEFAULT_GROUPS, MAX_GROUPS, MIN_GROUPS
from nmf_core.parallel import Progress, silent
from nmf_core.selection import FORMULA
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
    planes: Annotated[tuple[ViewAxes, ...], Field(min_length=N_VIEWS, max_length=N_VIEWS)]
    zooms: dict[int, Window] = {}
    page: str = "Explore"
    figures: dict[str, str] = {}
    options: dict[str, int | FiniteFloat | str] = {}
    use_chi2_cut: bool = True
    chi2_limit: Annotated[float, Field(ge=CHI2_LIMITS[0], le=CHI2_LIMITS[1])] = DEFAULT_CHI2_MAX
    k: Annotated[int, Field(ge=MIN_GROUPS, le=MAX_GROUPS)] = DEFAULT_GROUPS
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


Item = TypeVar("Item")

_AS_THEY_ARE = ("use_chi2_cut", "chi2_limit", "k", "show_groups")
_CHOICES = ("page", "colour_mode", "drag")
_COLUMNS = ("colour_channel", "colour_minus", "colour_column")
_CHECKED = ("model", "planes", "zooms", "figures", "options", "parts", "subsets", "derived")


def save(state: ViewState, with_upload: bool = False) -> SavedView:
    """Describe the state as a saved view. An upload is left out unless it is asked for."""
    upload = state.upload
    view = SavedView(
        format=FORMAT,  # type: ignore[arg-type]
        format_version=FORMAT_VERSION,
        store=StoreMark.of(state.store),
        renamed=tuple((model, channel, name) for (model, channel), name in state.renamed.items()),
        refits=state.dataset.recipes,
        upload=upload and SavedUpload(name=upload.name, content=upload.content),
        **{name: getattr(state, name) for name in (*_AS_THEY_ARE, *_CHOICES, *_COLUMNS, *_CHECKED)},
    )
    return view if with_upload else view.without_upload()


@dataclass(frozen=True)
class Restored:
    """As much of a saved view as holds for a store."""

    values: dict[str, Any]
    """For `ViewState.param.update`."""
    problems: list[str]
    """Why this is not the view that was saved; empty if it is."""
    upload_withheld: bool


def restore(saved: SavedView, stored: Dataset, progress: Progress = silent) -> Restored:
    """Keeps whatever holds for this store. Slow if the view has refits, which are made again."""
    problems, mark = [], saved.store
    same_store = mark.fingerprint == StoreMark.of(stored.store).fingerprint
    if not same_store:
        problems.append(
            f"This view was made on another store ({mark.catalog[:80]}, {mark.stars:,} stars), "
            "so its stars and channels may differ."
        )
    if saved.left_out:
        lacking = " and ".join(saved.left_out)[:200]
        problems.append(f"The link had no room for {lacking}: ask for the view's file.")

    def usable(items: Iterable[Item], check: Callable[[Item], object], what: str) -> list[Item]:
        kept = []
        for item in items:
            try:
                check(item)
                kept.append(item)
            except InputError as error:
                problems.append(f"{what} is left out: {str(error).rstrip('.')}.")
        return kept

    dataset = stored

    def add_refit(key: str) -> None:
        nonlocal dataset
        refit = dataset.refit(saved.refits[key], progress, partial_trends=True)
        dataset = dataset.with_refit(key, refit)

    usable(saved.refits, add_refit, "A refit")
    store = dataset.store
    (model,) = usable([saved.model], store.resolve, "The model") or [store.default_channels]
    blank = ViewState(dataset)
    blank.set_model(model)

    def selects(piece: Any) -> None:
        dataset.mask(model, inf, piece.selection)

    def has(*names: str) -> None:
        for name in names:
            dataset.check_column(name, model)

    (parts,) = usable(
        [saved.parts], lambda parts: require_room(p.selection for p in parts), "The selection"
    ) or [()]
    derived = usable(saved.derived.items(), lambda d: has(FORMULA + d[1]), "A derived column")
    planes = usable(saved.planes, lambda p: has(p.x.name, p.y.name), "A plane")
    upload = saved.upload and Upload(saved.upload.name[-100:], saved.upload.content)
    uploads = usable([upload] if upload else [], lambda u: u.projected(store, model), "The upload")
    options = {k: v for f in FIGURES.values() for k, v in f.values(saved.options).items()}
    channels = store.channels(model)
    values = {
        "dataset": dataset,
        "model": model,
        "parts": tuple(usable(parts, selects, "A part of the selection")),
        "subsets": tuple(usable(saved.subsets, selects, "A subset")),
        "derived": dict(derived),
        "planes": tuple(
            plane if plane in planes else usual
            for plane, usual in zip(saved.planes, blank.planes, strict=True)
        ),
        "zooms": {
            n: saved.zooms[n]
            for n, p in enumerate(saved.planes)
            if n in saved.zooms and p in planes
        },
        "figures": {
            page: key
            for page, key in saved.figures.items()
            if page in PAGES and FIGURES.get(key) in PAGES[page].figures
        },
        "options": {
            name: value
            for name, value in saved.options.items()
            if options.get(name) == value and (same_store or name != "star")
        },
        "renamed": {(model, channel): name for model, channel, name in saved.renamed},
        "upload": uploads[0] if uploads else None,
        "colour_channel": saved.colour_channel if saved.colour_channel in channels else "f1",
        "colour_minus": saved.colour_minus if saved.colour_minus in channels else "f1",
        "colour_column": (
            usable([saved.colour_column], has, "The colour") or [blank.colour_column]
        )[0],
    }
    for name in _CHOICES:
        known = getattr(saved, name) in blank.param[name].objects
        values[name] = getattr(saved if known else blank, name)
    values |= {name: getattr(saved, name) for name in _AS_THEY_ARE}
    return Restored(values, list(dict.fromkeys(problems)), saved.upload_withheld)
