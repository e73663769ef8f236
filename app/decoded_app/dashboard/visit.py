"""What the pages of one visitor have in common."""

from dataclasses import dataclass
from typing import Any

from bokeh.document import Document

from decoded_app.dashboard.components import Action, Template, sentence
from decoded_app.dashboard.counts import Counts
from decoded_app.dashboard.messenger import Messenger
from decoded_app.view.state import ViewState
from nmf_core.errors import InputError


@dataclass(frozen=True)
class Visit:
    state: ViewState
    document: Document
    counts: Counts
    messenger: Messenger

    def template(self, file_name: str, act: Action, **params: Any) -> Template:
        """One whose refused actions are explained in the banner."""

        def explained(message: dict[str, Any]) -> None:
            try:
                act(message)
            except InputError as error:
                self.state.notice = sentence(error)

        return Template(file_name, explained, **({"sizing_mode": "stretch_width"} | params))
