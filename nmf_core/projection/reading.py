"""Reading a catalogue to be projected: no cuts, and the store's elements and corrections."""

from collections.abc import Sequence
from functools import partial
from pathlib import Path

from nmf_core.catalog import (
    Reading,
    SampleSettings,
    SizeLimit,
    StarSample,
    TableTooLargeError,
    select_stars,
)
from nmf_core.catalog.abundances import ALWAYS_READ
from nmf_core.catalog.catalog_file import CatalogFile
from nmf_core.columns import describe
from nmf_core.errors import AdvisedError, Audience, InputError


def projection_settings(stored: SampleSettings, given: SampleSettings | None) -> SampleSettings:
    """Combine `given`, which says how to read the files, with the store's corrections."""
    given = given or SampleSettings()
    return SampleSettings(
        survey=given.survey,
        carry=given.carry,
        columns=given.columns,
        joined=given.joined,
        elements=given.elements,
        flag_bits=given.flag_bits,
        distances=given.distances,
        min_parallax_snr=given.min_parallax_snr,
        velocities=given.velocities,
        cuts="none",
        zero_points=stored.zero_points | given.zero_points,
        error_floors=stored.error_floors | given.error_floors,
    )


def read_stars(
    catalog: Path,
    joins: Sequence[Path],
    settings: SampleSettings,
    elements: Sequence[str],
    needed: int,
    size_limit: SizeLimit | None,
    audience: Audience,
) -> StarSample:
    """Read those of `elements` that the catalogue has, unless the settings choose others."""
    read = partial(select_stars, catalog, joins=joins, settings=settings, size_limit=size_limit)
    too_few = False
    try:
        if settings.elements is not None:
            return read()
        mapping = CatalogFile(catalog, settings, size_limit=size_limit).mapping
        offered = [element for element in elements if mapping.element_columns(element)]
        too_few = len(offered) < needed
        # Asking for all of them gives the error that says what the file has instead.
        return read(elements=elements if too_few else offered)
    except InputError as error:
        if isinstance(error, AdvisedError):
            error.audience = audience
        if too_few and not isinstance(error, TableTooLargeError):
            count = f"any {needed}" if needed > 1 else "some"
            error.prefix(f"these channels need {count} of their elements. ")
        raise


def reading_notes(sample: StarSample, audience: Audience) -> list[str]:
    """Say how the files were read, with the advice that `audience` can act on."""
    notes = [_columns_taken(reading) for reading in sample.readings]
    notes += [
        f"{join.matched:,} of the {len(sample.stars):,} stars are in {join.file}, by {join.key}."
        for join in sample.joins
    ]
    if repeats := sample.rows - len(sample.stars):
        notes.append(f"Rows left out as repeats of a star that is kept: {repeats:,}.")
    return notes + [note.text(audience) for note in sample.remarks if not note.precompute_only]


def _columns_taken(reading: Reading) -> str:
    """Errors and flags go with their values, and of the abundances two stand for the rest."""
    taken = []
    for name, origin in reading.columns.items():
        column = describe(name)
        shown = column.topic != "[X/H]" or name[:-2].capitalize() in ALWAYS_READ
        aside = name.startswith("e_") or name.endswith("_limit") or "flag" in name
        if shown and origin.source != name and not aside:
            unit = f" ({origin.unit})" if origin.unit not in ("", "dex") else ""
            taken.append(f"{name} from {origin.source}{unit}")
    survey = f", recognised as {reading.survey}" if reading.survey else ""
    return f"{reading.file}{survey}: {'; '.join(taken) or 'its columns were taken as named'}."
