"""The saved form of a view, in a file or a link, and opening it again."""

import hashlib
import json
import re
import zlib
from base64 import urlsafe_b64decode, urlsafe_b64encode
from collections.abc import Callable
from dataclasses import dataclass
from itertools import cycle, islice
from math import inf
from typing import Any, Final, Literal

from pydantic import BaseModel, Field, ValidationError, field_serializer

from decoded_app.dataset import Dataset
from decoded_app.state.pages import GUIDE
from decoded_app.state.snapshot import (
    Choices,
    Name,
    Part,
    Subset,
    require_room,
)
from decoded_app.state.uploads import LONGEST_UPLOAD_NAME, MOST_UPLOADS, Upload, placed_among
from decoded_app.state.view_state import ViewState
from nmf_core.catalog import SampleSettings
from nmf_core.columns import is_on_demand
from nmf_core.errors import InputError
from nmf_core.offsets import OffsetSource
from nmf_core.parallel import Progress, silent
from nmf_core.selection import FORMULA
from nmf_core.store import Store
from nmf_core.trust import Recipe

FORMAT: Final = "decoded-abundances view"
FORMAT_VERSION = 2
LARGEST_FILE = 64_000_000
"""In bytes. The longest list of Gaia ids fits in every subset, beside the largest upload."""
LONGEST_LINK = 6000
"""Of the token, in characters. Proxies refuse addresses of over 8 kB."""
_LARGEST_UNPACKED_LINK = 200_000
MOST_REFITS = 6
_HOLDING_COLUMNS = {"planes", "colour_column", "parts", "subsets", "derived"}
_DROPPED_FROM_LINKS: dict[str, dict[str, Any]] = {
    "the subsets": {"subsets": ()},
    "the selection": {"parts": ()},
    "the derived columns and options": {"derived": {}, "options": {}},
    "the refits": {"refits": {}},
}
"""What is dropped from a link that is too long, in this order."""


class StoreIdentity(BaseModel, frozen=True):
    """What identifies the store that a view was made on."""

    catalog: str
    stars: int
    fingerprint: str

    @classmethod
    def of(cls, store: Store) -> "StoreIdentity":
        """Return a store's identity, from the checksums of its files."""
        checksums = json.dumps(store.manifest.files, sort_keys=True).encode()
        return cls(
            catalog=store.manifest.inputs[0].name,
            stars=len(store),
            fingerprint=hashlib.sha256(checksums).hexdigest()[:16],
        )


class SavedUpload(BaseModel, frozen=True, ser_json_bytes="base64", val_json_bytes="base64"):
    """An uploaded table as the file that it came in, with the visitor's choices for it."""

    name: str
    """The file's."""
    content: bytes
    label: str = ""
    settings: SampleSettings = SampleSettings()
    offsets: OffsetSource = "common"
    hidden: bool = False
    colour: int = Field(0, ge=0, lt=MOST_UPLOADS)

    @field_serializer("settings")
    def _only_corrections(self, settings: SampleSettings) -> dict[str, Any]:
        return settings.model_dump(mode="json", exclude_defaults=True)

    @classmethod
    def of(cls, upload: Upload) -> "SavedUpload":
        """Return the saved form of an upload."""
        fields = {name: getattr(upload, name) for name in cls.model_fields}
        return cls.model_validate(fields | {"name": upload.file_name})

    def opened(self) -> Upload:
        """Return the upload, which is not yet read."""
        fields = dict(self)
        return Upload(fields.pop("name")[-LONGEST_UPLOAD_NAME:], **fields)


class SavedView(Choices, frozen=True):
    """A visitor's choices as a file or a link holds them, with recipes in place of refits."""

    format: Literal["decoded-abundances view"]
    format_version: int
    store: StoreIdentity
    refits: dict[Name, Recipe] = Field(default_factory=dict, max_length=MOST_REFITS)
    upload: SavedUpload | None = None
    """The first table, where format 1 has its only one."""
    more_uploads: tuple[SavedUpload, ...] = Field((), max_length=MOST_UPLOADS - 1)
    upload_withheld: bool = False
    """Whether the view was made with an upload that it does not include."""
    left_out: tuple[str, ...] = ()
    """What was too large for a link."""

    @property
    def may_be_slow(self) -> bool:
        """Whether showing it may take a fit, a clustering or a column that is slow to make."""
        columns = self.model_dump_json(include=_HOLDING_COLUMNS)
        names = set(re.findall(r"\b[A-Za-z]\w{0,24}\b", columns))
        slow = re.search(r"e_f[0-9]|group", columns) or any(map(is_on_demand, names))
        return bool(self.refits or self.upload or slow)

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
        """Return all of the view as text that is safe in an address."""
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
        """Return the view with nothing of its uploads, not even their names."""
        withheld = {"upload": None, "more_uploads": (), "upload_withheld": True}
        return self.model_copy(update=withheld) if self.upload else self

    def for_link(self) -> "SavedView":
        """Drop the upload, and what would make the address too long, which `left_out` names."""
        view = self.without_upload()
        for label, changes in _DROPPED_FROM_LINKS.items():
            if view._fits_a_link():
                break
            if any(getattr(view, name) for name in changes):
                view = view.model_copy(update={**changes, "left_out": (*view.left_out, label)})
        return view

    def missing(self, whole: "SavedView") -> dict[str, Any]:
        """Return the fields that this link left out, as `whole` has them."""
        names = [name for label in self.left_out for name in _DROPPED_FROM_LINKS.get(label, ())]
        names += ["upload", "more_uploads"] if self.upload_withheld else []
        return {name: getattr(whole, name) for name in names}

    def _fits_a_link(self) -> bool:
        pieces: list[Part | Subset] = [*self.parts, *self.subsets]
        if sum(piece.selection.size().characters for piece in pieces) > 2 * _LARGEST_UNPACKED_LINK:
            return False  # without writing out megabytes of ids
        small = len(self.model_dump_json().encode()) < _LARGEST_UNPACKED_LINK
        return small and len(self.token()) <= LONGEST_LINK


def save(state: ViewState, with_upload: bool = False) -> SavedView:
    """Describe the state as a saved view. An upload is left out unless it is asked for."""
    uploads = [SavedUpload.of(upload) for upload in state.uploads]
    view = SavedView(
        format=FORMAT,
        format_version=FORMAT_VERSION,
        store=StoreIdentity.of(state.store),
        refits=state.dataset.recipes,
        upload=next(iter(uploads), None),
        more_uploads=tuple(uploads[1:]),
        **state.snapshot.shared_fields(),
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
    """Return what holds of a view for this store. Its refits are made again, which is slow.

    The keys of figures and their options are kept unchecked: a figure ignores invalid ones.
    """
    problems, origin, options = [], saved.store, dict(saved.options)
    if origin.fingerprint != StoreIdentity.of(stored.store).fingerprint:
        options.pop("star", None)  # a row of the other store
        problems.append(
            f"This view was made on another store ({origin.catalog[:80]}, {origin.stars:,} stars), "
            "so its stars and channels may differ."
        )
    if saved.left_out:
        lacking = " and ".join(saved.left_out)[:200]
        problems.append(f"The link had no room for {lacking}: ask for the view's file.")

    def holds(what: str, check: Callable[..., object], *arguments: object) -> bool:
        try:
            check(*arguments)
        except InputError as error:
            problems.append(f"{what} is left out. {error.sentence()}")
            return False
        return True

    dataset = stored

    def add_refit(key: str) -> None:
        nonlocal dataset
        refit = dataset.refit(saved.refits[key], progress, partial_trends=True)
        dataset = dataset.with_refit(key, refit)

    for key in saved.refits:
        holds("A refit", add_refit, key)
    store = dataset.store
    model = (
        saved.model if holds("The model", store.resolve, saved.model) else store.default_channels
    )
    usual = ViewState(dataset)
    usual.set_model(model)

    def has(what: str, *names: str) -> bool:
        return all(holds(what, dataset.check_column, name, model) for name in names)

    def selects(what: str, item: Part | Subset) -> bool:
        return holds(what, dataset.mask, model, inf, item.selection)

    fits = holds("The selection", require_room, [part.selection for part in saved.parts])
    planes = {n: p for n, p in enumerate(saved.planes) if has("A plane", *p.column_names)}
    spare = islice(cycle(usual.planes), len(saved.planes))
    uploads: tuple[Upload, ...] = ()

    def add_upload(upload: Upload) -> None:
        nonlocal uploads
        placed_among(uploads, upload)  # refuses what it can before the slow reading
        uploads = placed_among(uploads, upload := upload.read(store, model))
        if upload.refusal:
            problems.append(f"An upload needs a correction. {upload.refusal}")

    for each in (saved.upload, *saved.more_uploads) if saved.upload else ():
        if not holds("An upload", add_upload, each.opened()):
            options.pop("own_star", None)
    values = saved.shared_fields() | {
        "dataset": dataset,
        "model": model,
        "parts": tuple(p for p in saved.parts if fits and selects("A part of the selection", p)),
        "subsets": tuple(subset for subset in saved.subsets if selects("A subset", subset)),
        "derived": {n: t for n, t in saved.derived.items() if has("A derived column", FORMULA + t)},
        "planes": tuple(planes.get(n, other) for n, other in enumerate(spare)),
        "zooms": {n: window for n, window in saved.zooms.items() if n in planes},
        "maximised": saved.maximised if saved.maximised in planes else None,
        "colour_ranges": {key: r for key, r in saved.colour_ranges.items() if r[0] < r[1]},
        "options": options,
        "uploads": uploads,
    }
    if not has("The colour", saved.colour_column):
        values["colour_column"] = usual.colour_column
    for name in ("page", "colour_mode", "colour_channel", "colour_minus", "colour_map", "drag"):
        if values[name] not in usual.menu(name)[""]:
            values[name] = ViewState.param[name].default
    return Restored(values, list(dict.fromkeys(problems)), saved.upload_withheld)


_VERSION_1_COLOUR_MODES = {
    "One channel": "channel",
    "Difference of two": "difference",
    "Dominant channel": "dominant",
    "Blend of all": "blend",
    "Any column": "column",
}


def _from_version_1(fields: dict[str, Any]) -> dict[str, Any]:
    """Migrate a view of format 1 to format 2.

    The labels of pages, colour modes and drag tools become keys. Selections stay as they are,
    and so keep their stars: a `not` does not become a `complement`. `Part` adds the missing M to
    its labels. Subsets keep the colours of their places. A link that had no room for its upload
    counts as withholding it. An upload keeps its values, from which no offsets were subtracted.
    """

    def key(label: str) -> str:
        return _VERSION_1_COLOUR_MODES.get(label, label.lower().replace(" ", "_"))

    fields = fields | {"format_version": 2}
    for name in ("page", "colour_mode", "drag"):
        if isinstance(fields.get(name), str):
            fields[name] = key(fields[name])
    if isinstance(figures := fields.get("figures"), dict):
        fields["figures"] = {key(page): figure for page, figure in figures.items()}
    if isinstance(subsets := fields.get("subsets"), list):
        fields["subsets"] = [
            subset | {"colour": place} if isinstance(subset, dict) else subset
            for place, subset in enumerate(subsets)
        ]
    if fields.get("page") == GUIDE and isinstance(fields.setdefault("figures", {}), dict):
        fields["figures"].setdefault(GUIDE, "ready_made_views")  # which that page opened on
    if isinstance(upload := fields.get("upload"), dict):
        fields["upload"] = upload | {"offsets": "none"}
    left_out = fields.get("left_out")
    if isinstance(left_out, list) and "the uploaded stars" in left_out:
        others = [label for label in left_out if label != "the uploaded stars"]
        fields |= {"left_out": others, "upload_withheld": True}
    return fields
