"""Options that the commands for trained models share. None leaves a value to its default."""

from pathlib import Path
from typing import Annotated, Any

from typer import Option

Output = Annotated[Path, Option("--output", "-o", metavar="FILE", help="The model to write.")]
Update = Annotated[
    list[str] | None,
    Option(metavar="NAME...", help="Any of mean, variance, weight, state, transp.  [default: all]"),
]
Mincount = Annotated[
    float | None, Option(metavar="N", help="Update only models seen more often.  [default: 3]")
]
Method = Annotated[
    int | None,
    Option(
        metavar="0..4",
        help="The prior's weight: 0 its own count; 1 beta times that; 2 beta times the new "
        "count; 3 beta; 4 interpolate the models, with beta on the prior.  [default: 1]",
    ),
]
Statfile = Annotated[
    Path | None,
    Option(metavar="FILE", help="Occupancies, from --dumpstate.  [default: the model's own]"),
]
Basename = Annotated[
    Path | None, Option(metavar="MODEL", help="Take the structure and state indices from it.")
]
VarianceFloor = Annotated[
    float | None, Option(metavar="X", help="As a share of the data's variance.  [default: 0.01]")
]
AbsoluteFloor = Annotated[
    bool | None,
    Option("--absolute-floor/--relative-floor", help="Whether the floor is a variance itself."),
]


def given(**values: Any) -> dict[str, Any]:
    """The keywords that the command line has set."""
    return {name: value for name, value in values.items() if value not in (None, [])}
