"""What a model holds, for people and for scripts."""

from dataclasses import replace

from senone.archive import State
from senone.model.acoustic import AcousticModel


def summarise(model: AcousticModel) -> State:
    """Plain JSON values."""
    front_end = model.pipeline.front_end
    context = "cross-word" if model.hmms.tying.cross_word else "word-internal"
    return {
        "front_end": front_end.to_state(),
        "steps": [step.name for step in model.pipeline.steps],
        "dimension": model.mixtures.dimension,
        "phones": [unit.name for unit in model.hmms.units],
        "context": context if model.hmms.context_dependent.any() else "none",
        "states": model.mixtures.senone_count,
        "gaussians": model.mixtures.gaussian_count,
        "parameter_sets": [one.name for one in model.parameter_sets],
        "words": len(model.lexicon.words),
        "graphemic": model.lexicon.graphemic,
        "history": list(model.history),
    }


def describe(summary: State) -> str:
    front_end = summary["front_end"]
    source = front_end["kind"]
    if source != "precomputed":
        source += f" at {front_end['rate']} Hz"
    rows = {
        "Features": f"{', '.join([source, *summary['steps']])}: {summary['dimension']} dimensions",
        "Phones": f"{len(summary['phones'])}: {' '.join(summary['phones'])}",
        "Context": summary["context"],
        "States": f"{summary['states']:,}",
        "Gaussians": f"{summary['gaussians']:,}",
        "Words": f"{summary['words']:,}" + (", said as spelled" if summary["graphemic"] else ""),
    }
    if summary["parameter_sets"]:
        rows["Sets"] = ", ".join(summary["parameter_sets"])
    lines = [f"{name:<10} {value}" for name, value in rows.items()]
    return "\n".join([*lines, *(f"Stage      {describe_stage(s)}" for s in summary["history"])])


def with_stage(
    model: AcousticModel,
    name: str,
    utterances: int,
    hours: float,
    unaligned: list[str],
    passes: list[State],
) -> AcousticModel:
    """The model with one more stage in its history."""
    summary = {
        "stage": name,
        "utterances": utterances,
        "hours": hours,
        "states": model.mixtures.senone_count,
        "gaussians": model.mixtures.gaussian_count,
        "unaligned": unaligned,
        "passes": passes,
    }
    return replace(model, history=(*model.history, summary))


def describe_stage(report: State) -> str:
    text = (
        f"{report['stage']}: {report['hours']:.2f} h, {report['states']:,} states, "
        f"{report['gaussians']:,} Gaussians"
    )
    if report["passes"]:
        text += f", log-likelihood {report['passes'][-1]['acoustic_log_likelihood']:.3f} per frame"
    return text
