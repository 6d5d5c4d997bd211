"""The `senone` command. Each command's file imports the library only when it runs."""

import atexit
import gc
import importlib

import typer

from senone.cli.functions import supply_functions
from senone.cli.terminal import reported_errors

# In the order of `--help`. Each module has a function `command`, or a Typer group `app`.
_COMMANDS = [
    "demo",
    "train",
    "align",
    "decode",
    "score",
    "reestimate",
    "adapt",
    "map",
    "split",
    "cluster",
    "combine",
    "lm",
    "features",
    "lda",
    "ubm",
    "info",
]


def build_app() -> typer.Typer:
    app = typer.Typer(
        help="Train speech acoustic models, and align and recognise with them.",
        no_args_is_help=True,
        add_completion=False,
        rich_markup_mode=None,
        pretty_exceptions_enable=False,
        context_settings={"help_option_names": ["-h", "--help"]},
    )
    app.callback()(supply_functions)
    for name in _COMMANDS:
        module = importlib.import_module(f"senone.cli.{name}")
        if hasattr(module, "app"):
            app.add_typer(module.app, name=name)
        else:
            app.command(name, cls=getattr(module, "Command", None))(module.command)
    return app


def main(arguments: list[str] | None = None) -> None:
    with reported_errors():
        build_app()(arguments, prog_name="senone")


def run() -> None:
    """`main` as a whole process."""
    # Numba makes a great many long-lived objects. Looking through them for garbage, while they are
    # imported and again at exit, would add a third to a short command.
    gc.set_threshold(200_000)
    atexit.register(gc.freeze)
    main()
