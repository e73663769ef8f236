"""The dashboard's sections and their pages. `figures.gallery` lists each page's figures."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Page:
    """One page of the dashboard, and the question that it answers."""

    label: str
    question: str


@dataclass(frozen=True)
class Section:
    """A group of pages, which has a tab in the header and opens on the first of them."""

    label: str
    summary: str
    pages: dict[str, Page]
    """By their keys. Saved views hold these, so a released key never changes."""


EXPLORE, GALLERY, GUIDE = "explore", "gallery", "learn"

SECTIONS = {
    "explore": Section(
        "Explore",
        "Linked views: drag in one, and the others follow",
        {EXPLORE: Page("Explore", "Where are the channels?")},
    ),
    "find": Section(
        "Find",
        "Single stars, unusual ones, twins, comparisons and your own stars",
        {
            "stars": Page("Stars", "Which stars are these, one by one?"),
            "unusual": Page(
                "Unusual", "Which stars have an abundance that their others do not predict?"
            ),
            "twins": Page("Twins", "Which stars have the same abundances, and is that chance?"),
            "compare": Page("Compare", "How do two sets of stars differ?"),
            "your_stars": Page("Your stars", "Where do your own stars lie on these channels?"),
        },
    ),
    "model": Section(
        "Model",
        "What the channels are, and how far to trust them",
        {
            "verdict": Page("Verdict", "Which channels and conclusions survive a referee?"),
            "channels": Page(
                "Channels", "What are the channels, and how well do they generate the abundances?"
            ),
            "refit": Page(
                "Refit", "Do other stars, elements or assumptions give the same channels?"
            ),
            "trust": Page("Trust", "What does each single check find?"),
            "processes": Page(
                "Processes", "Would core-collapse and Type Ia supernovae alone do as well?"
            ),
        },
    ),
    "figures": Section(
        "Figures",
        "The papers' figures, for the stars that you select",
        {
            GALLERY: Page("Gallery", "Every figure follows the selection, M and the cut."),
            "sample": Page("Sample", "Which stars are these?"),
            "failures": Page("Failures", "Which stars do the channels fail to generate?"),
            "residuals": Page(
                "Residuals", "What do the channels leave unexplained, and might it be a systematic?"
            ),
            "trends": Page(
                "Trends", "How does the mixture of channels change across the disc and with time?"
            ),
            "disc": Page(
                "Disc", "How are the channels arranged in the disc's height, radius and azimuth?"
            ),
            "groups": Page(
                "Groups", "What do stars with the same mixture of channels have in common?"
            ),
        },
    ),
    "guide": Section(
        "Guide",
        "What a channel is, worked examples and the glossary",
        {GUIDE: Page("Guide", "Where do I start, and what does this column mean?")},
    ),
}
PAGES = {key: page for section in SECTIONS.values() for key, page in section.pages.items()}


def section_of(page: str) -> Section:
    """Return the section that holds the page with this key."""
    return next(section for section in SECTIONS.values() if page in section.pages)
