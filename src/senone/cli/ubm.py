"""`senone ubm`: train universal background models, and verify speakers with them."""

from enum import StrEnum
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option, Typer

from senone.cli.options import Channel, Jobs, UtteranceList, channel_index
from senone.cli.terminal import TerminalProgress, finish, say
from senone.errors import UsageError

app = Typer(help="Train universal background models, and verify speakers.", no_args_is_help=True)

Init = StrEnum("Init", ["split", "subsets"])
Group = StrEnum("Group", ["none", "utterance", "speaker", "sliding"])
Vad = StrEnum("Vad", ["none", "energy", "stored"])
Norm = StrEnum("Norm", ["none", "z", "t", "s"])
Format = StrEnum("Format", ["senone", "kaldi", "sidekit"])

UbmFile = Annotated[Path, Argument(metavar="UBM", help="senone's, Kaldi's or SIDEKIT's file.")]
Inputs = Annotated[
    list[Path],
    Argument(
        metavar="INPUT...",
        help="Corpora; audio, HTK, .npy, .ark, .scp or SIDEKIT .h5 files; or folders of them.",
    ),
]
Output = Annotated[Path, Option("--output", "-o", metavar="FILE", help="The file to write.")]
Join = Annotated[
    list[Path] | None, Option(metavar="INPUT", help="Append these stored features, matched by id.")
]
Config = Annotated[
    Path | None, Option(metavar="FILE", help="A TOML front end, steps, vad and streams.")
]
Relevance = Annotated[float, Option(metavar="R", help="The UBM's weight in MAP, in frames.")]


def _option(metavar: str, help: str, default: object = None) -> Any:
    return Option(metavar=metavar, help=f"{help}  [default: {default}]" if default else help)


@app.command()
def train(
    inputs: Inputs,
    output: Output,
    components: Annotated[int | None, _option("N", "Gaussians.")] = None,
    start: Annotated[Path | None, _option("UBM", "Carry on from this model.")] = None,
    init: Annotated[Init, Option(help="Grow by splitting, or start at full size.")] = Init.split,
    iterations: Annotated[
        str | None,
        _option("N,N...", "Passes at 1, 2, 4... components.", "1,2,2,4,4,4,4,8,8,8,8,8,8"),
    ] = None,
    iteration_min: Annotated[int | None, _option("N", "Fewest passes at a fixed size.", 3)] = None,
    iteration_max: Annotated[int | None, _option("N", "Most passes at a fixed size.", 10)] = None,
    llk_gain: Annotated[
        float | None, _option("X", "Move on below this gain per frame.", "0.01 at a fixed size")
    ] = None,
    floor_cov: Annotated[float | None, _option("X", "Least variance / the data's.", 0.01)] = None,
    ceil_cov: Annotated[float | None, _option("X", "Greatest variance / the data's.", 10)] = None,
    full: Annotated[bool, Option("--full", help="End with full covariances.")] = False,
    full_iterations: Annotated[int | None, _option("N", "Full-covariance passes.", 2)] = None,
    preselect: Annotated[int | None, _option("N", "Full Gaussians for each frame.", 20)] = None,
    seed: Annotated[int, _option("N", "For the random subsets.")] = 0,
    save_partial: Annotated[bool, Option(help="Keep FILE.partial after each pass.")] = True,
    normalise: Annotated[Group | None, Option(help="[default: sliding for audio]")] = None,
    variance: Annotated[bool, Option("--variance", help="Also scale to unit variance.")] = False,
    deltas: Annotated[int | None, _option("N", "Orders of deltas.", "2 for audio")] = None,
    vad: Annotated[Vad | None, Option(help="[default: energy for audio, else stored]")] = None,
    streams: Annotated[str | None, _option("A,B", "Of SIDEKIT's files.", "energy,cep")] = None,
    config: Config = None,
    join: Join = None,
    memory: Annotated[float, Option(min=0, max=1e6, metavar="GB", help="Stream beyond this.")] = 1,
    device: Annotated[str | None, _option("NAME", "Run the E-step in PyTorch: cuda.")] = None,
    utterance_list: UtteranceList = None,
    channel: Channel = None,
    jobs: Jobs = None,
) -> None:
    """Train a UBM. Runs under mpiexec too. If a run is killed, the same command resumes it."""
    from dataclasses import replace

    from senone.estimation.ranks import joined_ranks
    from senone.ubm.loading import Features
    from senone.ubm.training import train_ubm

    try:
        passes = None if iterations is None else tuple(map(int, iterations.split(",")))
    except ValueError:
        raise UsageError(f"--iterations takes numbers like 1,2,4, not {iterations!r}.") from None
    settings = _given(
        iterations=passes,
        iteration_min=iteration_min,
        iteration_max=iteration_max,
        llk_gain=llk_gain,
        floor_cov=floor_cov,
        ceil_cov=ceil_cov,
        full_iterations=full_iterations,
        preselect=preselect,
    )
    loading = _given(
        normalise=normalise and normalise.value,
        variance=variance or None,
        deltas=deltas,
        vad=vad and vad.value,
        streams=streams and tuple(streams.split(",")),
    )
    with joined_ranks() as ranks:
        features = replace(Features.from_toml(config) if config else Features(), **loading)
        ubm = train_ubm(
            inputs,
            components,
            output=output,
            start=start,
            features=features if config or loading else None,
            join=tuple(join or ()),
            utterance_list=utterance_list,
            channel=channel_index(channel),
            save_partial=save_partial,
            memory_gb=memory,
            device=device,
            jobs=jobs,
            ranks=ranks,
            progress=TerminalProgress() if ranks.is_first else None,
            init=init.value,
            full=full,
            seed=seed,
            **settings,
        )
    if ranks.is_first:
        say(f"Wrote {output}")
        finish(ubm.problems)


def _given(**values: Any) -> dict[str, Any]:
    return {name: value for name, value in values.items() if value is not None}


def _common(join: list[Path] | None, channel: int | None, jobs: int | None) -> dict[str, Any]:
    shown = {"jobs": jobs, "progress": TerminalProgress()}
    return {"join": tuple(join or ()), "channel": channel_index(channel), **shown}


@app.command()
def stats(
    ubm: UbmFile,
    inputs: Inputs,
    output: Output,
    join: Join = None,
    utterance_list: UtteranceList = None,
    channel: Channel = None,
    jobs: Jobs = None,
) -> None:
    """Write each recording's zeroth- and first-order statistics, as .npz or .ark."""
    from senone.ubm.speakers import ubm_statistics

    common = _common(join, channel, jobs)
    _, problems = ubm_statistics(
        ubm, inputs, output=output, utterance_list=utterance_list, **common
    )
    say(f"Wrote {output}")
    finish(problems)


@app.command()
def enroll(
    ubm: UbmFile,
    inputs: Inputs,
    output: Output,
    relevance: Relevance = 16.0,
    speakers: Annotated[Path | None, _option("FILE", "Lines of `recording speaker`.")] = None,
    join: Join = None,
    utterance_list: UtteranceList = None,
    channel: Channel = None,
    jobs: Jobs = None,
) -> None:
    """Make a model for each speaker, by relevance MAP of the means."""
    from senone.files import check_writable
    from senone.ubm.speakers import enroll

    check_writable(output)
    common = _common(join, channel, jobs)
    enrolled = enroll(
        ubm, inputs, relevance=relevance, speakers=speakers, utterance_list=utterance_list, **common
    )
    enrolled.save(output)
    say(f"Wrote {len(enrolled.names)} speaker(s) to {output}")
    finish(enrolled.problems)


@app.command()
def verify(
    ubm: UbmFile,
    speakers: Annotated[Path, Argument(metavar="SPEAKERS", help="Made by `senone ubm enroll`.")],
    inputs: Inputs,
    trials: Annotated[Path, _option("FILE", "Lines of `speaker recording [target|nontarget]`.")],
    output: Output,
    top: Annotated[int, _option("N", "Gaussians scored for each frame.")] = 10,
    norm: Annotated[Norm, Option(help="Normalise the scores by the cohort.")] = Norm.none,
    cohort: Annotated[list[Path] | None, _option("INPUT", "Other speakers' recordings.")] = None,
    relevance: Relevance = 16.0,
    p_target: Annotated[
        float, Option(min=1e-9, max=1 - 1e-9, metavar="P", help="The prior, for minDCF.")
    ] = 0.01,
    det: Annotated[Path | None, _option("FILE", "Draw the DET curve: .png, .pdf or .svg.")] = None,
    join: Join = None,
    channel: Channel = None,
    jobs: Jobs = None,
) -> None:
    """Write each trial's log-likelihood ratio; for labelled trials, print the error rates."""
    from senone.files import check_writable
    from senone.ubm.detection import check_plot_path
    from senone.ubm.verification import verify

    check_writable(output)
    if det:
        check_plot_path(det)
    scoring = _given(top=top, norm=norm.value, cohort=cohort or None, relevance=relevance)
    result = verify(ubm, speakers, inputs, trials, **_common(join, channel, jobs) | scoring)
    result.save(output)
    say(f"Wrote {len(result.trials)} score(s) to {output}")
    if curve := result.curve:
        print(f"EER {curve.equal_error_rate:.2%}")
        print(f"minDCF {curve.min_dcf(p_target):.4f} (target prior {p_target:g})")
        if det:
            curve.plot(det)
    elif det:
        raise UsageError(f"{det}: not drawn. Label some trials `target` and some `nontarget`.")
    finish(result.problems)


@app.command()
def convert(
    ubm: UbmFile,
    output: Output,
    to: Annotated[Format, Option(help="Whose file to write.")] = Format.senone,
    diagonal: Annotated[bool, Option("--diagonal", help="Drop the correlations.")] = False,
    config: Config = None,
) -> None:
    """Write a UBM in another toolkit's format, or record the features of an imported one."""
    from dataclasses import replace

    from senone.gmm.full import diagonal_of
    from senone.ubm.loading import Features
    from senone.ubm.model import load_ubm

    model = load_ubm(ubm)
    if diagonal:
        model = replace(model, mixture=diagonal_of(model.mixture))
    if config:
        if to != Format.senone:
            raise UsageError("Only senone's own file holds features. Leave out --config or --to.")
        model = replace(model, features=Features.from_toml(config))
    model.save(output, to.value)
    say(f"Wrote {output}")
