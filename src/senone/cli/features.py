"""`senone features`"""

from enum import StrEnum
from pathlib import Path
from typing import Annotated, Any

from typer import Option

from senone.cli.options import Channel, CorpusPath, Jobs, UtteranceList, channel_index
from senone.cli.terminal import TerminalProgress, finish, say
from senone.errors import UsageError


class Format(StrEnum):
    kaldi = "kaldi"
    htk = "htk"
    numpy = "numpy"


class Kind(StrEnum):
    mfcc = "mfcc"
    fbank = "fbank"
    plp = "plp"


class Group(StrEnum):
    speaker = "speaker"
    utterance = "utterance"


def command(
    corpus: CorpusPath,
    output: Annotated[Path, Option("--output", "-o", metavar="DIR", help="Where to write.")],
    format: Annotated[Format, Option(help="One archive, or a file each.")] = Format.kaldi,
    kind: Annotated[Kind | None, Option(help="The front end.  [default: mfcc]")] = None,
    rate: Annotated[
        int | None,
        Option(metavar="HZ", help="Resample to this.  [default: the corpus's, at most 16000]"),
    ] = None,
    normalise: Annotated[
        Group | None, Option(help="Subtract each speaker's or utterance's mean.")
    ] = None,
    variance: Annotated[
        bool, Option("--variance", help="With --normalise, also scale to unit variance.")
    ] = False,
    deltas: Annotated[int, Option(min=0, metavar="N", help="Append N orders of deltas.")] = 0,
    splice: Annotated[int, Option(min=0, metavar="N", help="Join N frames on either side.")] = 0,
    config: Annotated[
        Path | None,
        Option(metavar="FILE", help="A TOML front end and steps; the options' steps follow them."),
    ] = None,
    model: Annotated[
        Path | None, Option(metavar="FILE", help="Use this model's pipeline, as with --config.")
    ] = None,
    utterance_list: UtteranceList = None,
    channel: Channel = None,
    jobs: Jobs = None,
) -> None:
    """Write a corpus's features as Kaldi, HTK or NumPy files."""
    from dataclasses import replace

    from senone.corpus.layouts import read_corpus
    from senone.estimation.workers import Workers
    from senone.features.export import export_features
    from senone.features.pipeline import Pipeline
    from senone.features.steps import Deltas, Normalise, Splice

    if variance and not normalise:
        raise UsageError("--variance needs --normalise speaker or --normalise utterance.")
    if output.resolve() == corpus.resolve():
        raise UsageError(f"{output}: this is the corpus itself. Choose another folder for -o.")
    if model and config:
        raise UsageError("--model and --config each give the whole pipeline. Choose one.")
    base = Pipeline.from_toml(config) if config else Pipeline.from_state({})
    if model:
        from senone.model.acoustic import load_model

        base = load_model(model).pipeline
    overrides: dict[str, Any] = {"kind": kind, "rate": rate}
    front_end = replace(base.front_end, **{k: v for k, v in overrides.items() if v is not None})
    steps = list(base.steps)
    if normalise:
        steps.append(Normalise(normalise.value, variance))
    if deltas:
        steps.append(Deltas(deltas))
    if splice:
        steps.append(Splice(splice, splice))

    listed = read_corpus(
        corpus,
        utterance_list=utterance_list,
        channel=channel_index(channel),
        need_text=False,
    )
    with Workers(jobs, TerminalProgress()) as workers:
        pipeline, count, problems = export_features(
            listed, Pipeline(front_end, tuple(steps)), output, format.value, workers
        )
    source = pipeline.front_end
    at_rate = f" at {source.rate} Hz" if source.rate else ""
    made = f"{source.kind}{at_rate}, {pipeline.dimension} dimensions"
    say(f"Wrote {count} utterance(s) to {output} ({made}).")
    finish(problems)
