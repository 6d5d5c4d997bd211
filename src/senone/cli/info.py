import json
from typing import Annotated

from typer import Option

from senone.cli import options


def command(
    model: options.ModelFile,
    as_json: Annotated[bool, Option("--json", help="Print JSON, with every pass.")] = False,
) -> None:
    """Show what a model holds and how it was trained."""
    from senone.model.acoustic import load_model
    from senone.model.summary import describe, summarise

    summary = summarise(load_model(model))
    print(json.dumps(summary, ensure_ascii=False) if as_json else describe(summary))
