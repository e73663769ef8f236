"""The options that choose a model, its groups and its chi^2 cut."""

from argparse import ArgumentParser

from nmf_core.limits import DEFAULT_CHI2_MAX, DEFAULT_GROUPS


def declare_model_options(parser: ArgumentParser, cut_decides: str) -> None:
    add = parser.add_argument
    add("-M", dest="n_channels", type=int, metavar="M", help="the number of channels; default: 4")
    add("-k", type=int, default=DEFAULT_GROUPS, help=f"groups to find; default: {DEFAULT_GROUPS}")
    add(
        "--chi2-max",
        type=float,
        default=DEFAULT_CHI2_MAX,
        help=f"stars need a lower reduced chi^2 to {cut_decides}; default: {DEFAULT_CHI2_MAX:g}",
    )
