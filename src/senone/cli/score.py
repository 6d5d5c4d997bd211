"""`senone score`: error rates of a recogniser's output."""

import json
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from senone.cli.options import UtteranceList
from senone.cli.terminal import finish, say


def command(
    reference: Annotated[
        Path, Argument(metavar="REFERENCE", help="A corpus, or a file like HYPOTHESES.")
    ],
    hypotheses: Annotated[
        Path, Argument(metavar="HYPOTHESES", help="An utterance id and its words on each line.")
    ],
    against: Annotated[
        Path | None,
        Option(metavar="FILE", help="Another system's hypotheses, for a paired test."),
    ] = None,
    utterance_list: UtteranceList = None,
    exact: Annotated[
        bool, Option("--exact", help="Compare words as typed, with case and punctuation.")
    ] = False,
    ignore_tags: Annotated[
        bool, Option("--ignore-tags", help="Leave out tags such as [noise] and <unk>.")
    ] = False,
    top: Annotated[
        int, Option(min=0, metavar="N", help="List this many confusions of each kind.")
    ] = 10,
    as_json: Annotated[bool, Option("--json", help="Print the figures as JSON.")] = False,
) -> None:
    """Measure word, character and sentence error."""
    from senone.decode.errorrates import score
    from senone.decode.errorreport import as_dict, as_text

    result = score(
        reference,
        hypotheses,
        against=against,
        utterance_list=utterance_list,
        exact=exact,
        ignore_tags=ignore_tags,
    )
    print(json.dumps(as_dict(result, top), indent=2) if as_json else as_text(result, top))
    for warning in result.warnings:
        say(warning)
    finish(result.problems)
