"""Finding a column by its name, its meaning or an everyday word: in a menu, and in a filter."""

import json
import re

import param

from decoded_app.dashboard.components import Component, read_scripts, read_styles
from decoded_app.state.actions import subsets_by_alias
from decoded_app.state.snapshot import Snapshot
from decoded_app.state.view_state import ViewState, column_choices, menu_key
from nmf_core.columns import SYMBOLS
from nmf_core.selection import FORMULA
from nmf_core.selection.operators import FUNCTIONS
from nmf_core.selection.syntax import column_text

_ELEMENT_NAMES = """
    lithium beryllium boron carbon nitrogen oxygen fluorine neon sodium magnesium aluminium silicon
    phosphorus sulphur chlorine argon potassium calcium scandium titanium vanadium chromium
    manganese iron cobalt nickel copper zinc gallium germanium arsenic selenium bromine krypton
    rubidium strontium yttrium zirconium niobium molybdenum technetium ruthenium rhodium palladium
    silver cadmium indium tin antimony tellurium iodine xenon caesium barium lanthanum cerium
    praseodymium neodymium promethium samarium europium gadolinium terbium dysprosium holmium erbium
    thulium ytterbium lutetium hafnium tantalum tungsten rhenium osmium iridium platinum gold
    mercury thallium lead bismuth thorium uranium
"""
_ELEMENTS = dict(zip(map(str.lower, SYMBOLS), _ELEMENT_NAMES.split(), strict=True))
_EVERYDAY_WORDS = {
    "fe_h": "metallicity feh",
    "mg_fe": "alpha α",
    "(o|si|s|ca|ti)_fe": "element alpha α",
    "(v|cr|mn|co|ni)_fe": "iron-peak",
    "(na|al|k)_fe": "odd-Z",
    "(sr|y|zr|ba|la|ce|nd)_fe": "s-process neutron-capture",
    "eu_fe": "r-process neutron-capture",
    "al_(h|fe)": "aluminum",
    "s_(h|fe)": "sulfur",
    r"f\d+": "fraction channel mixture",
    "chi2_red": "chi-squared goodness fit quality",
    "chi2": "total chi-squared",
    ".*anomaly": "unusual outlier peculiar odd rich poor",
    "A_cc|A_Ia|.+_process_resid": "kpm k-process two-process supernovae",
    "R": "radius galactocentric",
    "z": "height vertical",
    "abs_z": "absolute height",
    "z_max": "maximum height",
    "v_phi": "rotation azimuthal speed",
    "v_rad": "rv radial velocity",
    "L_z": "lz angular momentum",
    "r_peri": "pericenter perigalacticon",
    "r_apo": "apocenter apogalacticon",
    "teff": "temperature",
    "logg": "gravity",
    "snr": "signal noise",
    "ra|dec|gal_l|gal_b": "sky position coordinates",
    "e_.+": "uncertainty",
}
"""By a pattern for the columns' names. A column's first word ranks it above others with it."""


def everyday_words(name: str) -> str:
    """Return the words that a column is searched by, besides its name, label and meaning."""
    words = [text for pattern, text in _EVERYDAY_WORDS.items() if re.fullmatch(pattern, name)]
    element = re.match(r"(?:e_)?([a-z]+)_(?:h|fe)(?:_|$)", name)
    if element and element[1] in _ELEMENTS:
        words.append(_ELEMENTS[element[1]])
    return " ".join(words)


def column_entries(snapshot: Snapshot) -> list[dict[str, str]]:
    """Describe every column on offer, in the order of the menu.

    `key` stands for the column in messages, and `name` is what a filter calls it.
    """

    def entry(topic: str, name: str, label: str) -> dict[str, str]:
        described = {"key": menu_key(name), "label": label, "topic": topic}
        if name.startswith(FORMULA):
            own = snapshot.formulas.get(name, "")
            return described | {
                "name": own,
                "meaning": name.removeprefix(FORMULA)[:80],
                "words": "",
            }
        meaning = snapshot.store.describe(name).meaning
        return described | {
            "name": column_text(name, None),
            "meaning": meaning,
            "words": everyday_words(name),
        }

    topics = column_choices(snapshot).items()
    return [entry(topic, *column) for topic, labels in topics for column in labels.items()]


def _other_names(snapshot: Snapshot) -> list[dict[str, str]]:
    """Describe the subsets and the functions, which a filter can hold besides columns."""
    subsets = subsets_by_alias(snapshot).items()
    names = [(alias, subset.name, "Your subset") for alias, subset in subsets]
    names += [(f"{name}(", name, "A function") for name in (*FUNCTIONS, "missing")]
    fields = "name", "label", "meaning"
    return [dict(zip(fields, each, strict=True), key="", topic="", words="") for each in names]


class ColumnPicker(Component):
    """One menu for a whole page, which any script opens with `pickColumn` of pick_column.js.

    It also completes names in any template's text field that has `data-complete`.
    """

    entries = param.String(doc="`column_entries` as JSON, sent again only when it changes")
    other_names = param.String(doc="The same for the other names that a filter can hold")
    css = read_styles("column_picker.css")
    script = read_scripts("typeset.js", "column_picker.js")

    def __init__(self, state: ViewState) -> None:
        super().__init__()
        self._state = state
        self._list_columns()
        state.watch(self._list_columns, _what_decides_the_columns)

    def _list_columns(self) -> None:
        snapshot = self._state.snapshot
        self.entries = json.dumps(column_entries(snapshot), ensure_ascii=False)
        self.other_names = json.dumps(_other_names(snapshot), ensure_ascii=False)


def _what_decides_the_columns(snapshot: Snapshot) -> object:
    subsets = [subset.name for subset in snapshot.subsets]
    return snapshot.dataset, snapshot.model, snapshot.derived, snapshot.renamed, subsets
