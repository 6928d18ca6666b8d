"""The options of `xai-causal review`."""

from argparse import ArgumentParser, ArgumentTypeError

from xai_causal.cli.options import common

OUTPUT_FORMATS = ("text", "html", "json")
FINDING_KINDS = ("leak", "contradicted", "unconfirmed", "unstable", "drift", "weak_segment")


def add_options(parser: ArgumentParser) -> None:
    common.add_output_options(parser, OUTPUT_FORMATS)
    parser.add_argument(
        "--fail-on",
        metavar="KIND,...",
        type=_parse_finding_kinds,
        action="extend",
        default=[],
        help="exit with status 1 if one of these kinds is found or cannot be tested: "
        + ", ".join(FINDING_KINDS),
    )
    common.add_input_options(parser)


def _parse_finding_kinds(text: str) -> list[str]:
    kinds = [kind.strip() for kind in text.split(",")]
    for kind in kinds:
        if kind not in FINDING_KINDS:
            raise ArgumentTypeError(f"must be among {', '.join(FINDING_KINDS)}, got {kind!r}")
    return kinds
