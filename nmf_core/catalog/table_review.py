"""How a table is read, as data for a form in which a user corrects the reading."""

from dataclasses import dataclass

from nmf_core.catalog.catalog_file import CatalogFile
from nmf_core.catalog.diagnostics import ColumnOrigin
from nmf_core.catalog.elements import ElementPlan, Requirements
from nmf_core.catalog.sample_settings import SampleSettings
from nmf_core.catalog.star_sample import read_sample
from nmf_core.errors import AdvisedError, Ambiguity, InputError
from nmf_core.io.format_detection import file_errors
from nmf_core.io.memory_table import Catalog, catalog_sources
from nmf_core.io.table_reader import SizeLimit, TableTooLargeError


@dataclass(frozen=True)
class TableReview:
    """Which of a table's columns is taken for what, and what is unclear.

    Attributes
    ----------
    columns : dict of str
        The unit that the table states for each of its columns, by name. It may be empty.
    taken : dict of ColumnOrigin
        How each quantity is read, by its key under ``[columns]`` in the settings, such as
        ``mg_fe``, ``e_mg_fe`` or ``distance``.
    taken_as : dict of str
        That key, by the name of each column that is taken.
    unread : list of str
        The columns that look like abundances and are not read.
    questions : list of Ambiguity
        What is unclear, whether it stops the reading or only costs a column.
    notes : list of str
        What was chosen, converted and left out, with advice for the dashboard. The notes that ask
        a question are not among them.
    has_two_irons : bool
        Whether it has both stages of iron and a ratio of an ion, so that `ions_over` matters.
    refusal : str
        Why the table is refused, as a sentence without advice. It is empty if the table is read.
    """

    columns: dict[str, str]
    taken: dict[str, ColumnOrigin]
    taken_as: dict[str, str]
    unread: list[str]
    questions: list[Ambiguity]
    notes: list[str]
    has_two_irons: bool
    refusal: str


def review_table(
    catalog: Catalog,
    settings: SampleSettings | None = None,
    *,
    needs: Requirements | None = None,
    size_limit: SizeLimit | None = None,
) -> TableReview:
    """Read a table without cuts, and say how it was read even if it is refused.

    Parameters
    ----------
    catalog : path, astropy Table or DataFrame
        The table.
    settings : SampleSettings, optional
        How to read it. `SampleSettings.updated` applies the answer to a question.
    needs : Requirements, optional
        The elements and columns that the job needs.
    size_limit : SizeLimit, optional
        A larger file is refused while it is read.

    Returns
    -------
    TableReview

    Raises
    ------
    InputError
        Only if no settings could help, because the file is too large or its columns cannot be
        listed.
    """
    source = catalog_sources(catalog)[0]
    settings = (settings or SampleSettings()).model_copy(update={"cuts": "none"})
    file, elements, refusal, questions = None, None, "", []
    try:
        file = CatalogFile(source, settings, size_limit=size_limit)
        with file_errors(source):
            elements = ElementPlan(file, settings, needs or Requirements())
        remarks = read_sample([file], elements, settings).remarks
    except TableTooLargeError:
        raise
    except InputError as error:
        if isinstance(error, AdvisedError):
            questions, error = list(error.advice.questions), InputError(error.cause)
        refusal = error.sentence()
        # The settings may be what kept the file from opening.
        file = file or CatalogFile(source, SampleSettings(), size_limit=size_limit)
        remarks = file.notes
    questions += [question for note in remarks for question in note.advice.questions]
    sources = {name: file.sources[name] for name in file.reading.columns}
    # The second stage of iron has the setting of the first.
    keys = {name: "star_id" if name == "name" else s.setting for name, s in sources.items()}
    keys = {name: key for name, key in keys.items() if not name.startswith(("fe1_", "fe2_"))}
    origins = file.reading.columns
    return TableReview(
        columns={field.name: field.unit for field in file.header.fields},
        taken={key: origins[name] for name, key in keys.items()},
        taken_as={field.name: key for name, key in keys.items() for field in sources[name].fields},
        unread=elements.unread() if elements else [],
        questions=list(dict.fromkeys(questions)),
        notes=[n.text("upload") for n in remarks if not (n.precompute_only or n.advice.questions)],
        has_two_irons=bool(elements and elements.has_choice_of_iron),
        refusal=refusal,
    )
