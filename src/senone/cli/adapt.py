"""`senone adapt`: adaptation in one command."""

from senone.cli import options
from senone.cli.estimation_options import Output
from senone.cli.terminal import TerminalProgress, finish, say


def command(
    model: options.ModelFile,
    corpus: options.CorpusPath,
    output: Output,
    lexicon: options.LexiconFile = None,
    utterance_list: options.UtteranceList = None,
    channel: options.Channel = None,
    jobs: options.Jobs = None,
) -> None:
    """Adapt a model to the speaker, gender or channel of a transcribed corpus.

    How far the model moves is chosen on held-out parts of the corpus.
    """
    from senone.reestimation.adapt import adapt

    adapted = adapt(
        model,
        corpus,
        output=output,
        lexicon=lexicon,
        utterance_list=utterance_list,
        channel=options.channel_index(channel),
        jobs=jobs,
        progress=TerminalProgress(),
    )
    print(
        f"Held-out log-likelihood per frame: {adapted.before:.3f} before, {adapted.after:.3f} after"
    )
    if adapted.beta is None:
        say("These data show no safe gain, so the parameters stay as they were. Give more speech.")
    say(f"Wrote {output}")
    finish(adapted.problems)
