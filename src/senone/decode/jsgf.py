"""Grammars in the Java Speech Grammar Format."""

import math
import re
from dataclasses import dataclass
from typing import Literal, NamedTuple

from senone.decode.automaton import Automaton
from senone.errors import SenoneError
from senone.files import PathLike, read_text
from senone.ngram.model import BackoffModel

_TOKEN = re.compile(
    r"""(?P<skip>\s+ | //[^\n]* | /\*.*?\*/ | \#JSGF[^;\n]*;? | \{(?:\\.|[^\\}])*\})
      | (?P<rule><[^<>\s]+>)
      | (?P<weight>/(?!\*)[^/\n]*/)
      | (?P<quoted>"(?:\\.|[^\\"\n])*")
      | (?P<sign>[=;|*+()\[\]])
      | (?P<word>[^\s=;|*+()\[\]<>{}/"]+)
      | (?P<stray>/\*|.)""",
    re.VERBOSE | re.DOTALL,
)
_CLOSERS = {"(": ")", "[": "]", "{": "}", '"': '"', "/*": "*/", "/": "/", "<": ">"}
_DEEPEST = 100


class _Token(NamedTuple):
    kind: str
    """A group of `_TOKEN`, the sign itself, or `end`"""
    text: str
    line: int


@dataclass(frozen=True)
class _Expansion:
    kind: Literal["words", "rule", "sequence", "choice", "repeat"]
    parts: tuple["_Expansion", ...] = ()
    text: str = ""
    line: int = 0
    log_probs: tuple[float, ...] = ()


_NULL = _Expansion("words")
_VOID = _Expansion("choice")


def read_jsgf(path: PathLike) -> BackoffModel:
    """A sentence is an expansion of any public rule."""
    parser = _Parser(path)
    parser.parse()
    automaton = Automaton(str(path))
    expander = _Expander(parser, automaton)
    for rule in parser.public:
        expander.add(rule, automaton.START, automaton.FINAL, depth=0)
    return automaton.model()


class _Parser:
    def __init__(self, path: PathLike) -> None:
        self._path = path
        self.rules = {"NULL": _NULL, "VOID": _VOID}
        self.public: list[_Expansion] = []
        self._references: list[_Expansion] = []
        self._name = ""
        self._tokens = self._scan(read_text(path))[::-1]

    def error(self, line: int, message: str) -> SenoneError:
        return SenoneError(f"{self._path}, line {line}: {message}")

    def _scan(self, text: str) -> list[_Token]:
        tokens, line = [], 1
        for match in _TOKEN.finditer(text):
            kind, found = match.lastgroup or "", match[0]
            if kind == "stray":
                fault = f"has no closing `{_CLOSERS[found]}`" if found in _CLOSERS else "is stray"
                raise self.error(line, f"`{found}` {fault}. Correct that, or put it in quotes.")
            if kind != "skip":
                tokens.append(_Token(found if kind == "sign" else kind, found, line))
            line += found.count("\n")
        return [*tokens, _Token("end", "", tokens[-1].line if tokens else 1)]

    @property
    def _next(self) -> _Token:
        return self._tokens[-1]

    def _take(self, kind: str, text: str | None = None) -> _Token | None:
        if self._next.kind == kind and text in (None, self._next.text):
            return self._tokens.pop()
        return None

    def _expect(self, kind: str, what: str) -> _Token:
        if token := self._take(kind):
            return token
        raise self._unexpected(what)

    def _unexpected(self, what: str) -> SenoneError:
        token = self._next
        if token.kind == "end":
            return self.error(token.line, f"the file ends where {what} is due. Was it cut short?")
        remedy = "End the rule before with `;`." if token.kind == "=" else "Correct that place."
        return self.error(token.line, f"`{token.text}` stands where {what} is due. {remedy}")

    def parse(self) -> None:
        if self._take("word", "grammar"):
            self._name = self._expect("word", "the grammar's name").text
            self._expect(";", "`;`")
        while self._next.kind != "end":
            if token := self._take("word", "import"):
                raise self.error(token.line, "imports are not read. Copy the rules into this file.")
            public = self._take("word", "public")
            token = self._expect("rule", "a rule like `<name> = ...;`")
            name = token.text[1:-1]
            if name in self.rules:
                raise self.error(token.line, f"<{name}> is already defined. Rename this rule.")
            self._expect("=", "`=`")
            self.rules[name] = self._choice(depth=0)
            self._expect(";", "`;`")
            if public:
                self.public.append(_Expansion("rule", text=name, line=token.line))
        for rule in self._references:
            if rule.text not in self.rules:
                raise self.error(rule.line, f"<{rule.text}> is not defined. Add a rule for it.")
        if not self.public:
            raise self.error(
                self._next.line, "no rule is public. Put `public` before the main one."
            )

    def _choice(self, depth: int) -> _Expansion:
        line = self._next.line
        if depth > _DEEPEST:
            raise self.error(line, f"brackets nest more than {_DEEPEST} deep. Use fewer.")
        weights: list[float] = []
        parts: list[_Expansion] = []
        while not parts or self._take("|"):
            if token := self._take("weight"):
                weights.append(self._weight(token))
            parts.append(self._sequence(depth))
        if weights and (len(weights) < len(parts) or not any(weights)):
            raise self.error(line, "weigh all alternatives or none, and at least one above 0.")
        weights = weights or [1.0] * len(parts)
        log_total = math.log(sum(weights))
        return _Expansion(
            "choice",
            tuple(part for part, weight in zip(parts, weights, strict=True) if weight),
            log_probs=tuple(math.log(weight) - log_total for weight in weights if weight),
        )

    def _weight(self, token: _Token) -> float:
        try:
            weight = float(token.text[1:-1].strip().removesuffix("f"))
        except ValueError:
            weight = math.nan
        if not 0 <= weight <= 1e30:
            raise self.error(token.line, f"`{token.text}` is no weight. Give a number, 0 or more.")
        return weight

    def _sequence(self, depth: int) -> _Expansion:
        parts = []
        while part := self._item(depth):
            while sign := self._take("*") or self._take("+"):
                part = _Expansion("repeat", (part,))
                part = _optional(part) if sign.kind == "*" else part
            parts.append(part)
        if not parts:
            raise self._unexpected("a word or a rule")
        return _Expansion("sequence", tuple(parts))

    def _item(self, depth: int) -> _Expansion | None:
        if token := self._take("word"):
            return _Expansion("words", text=token.text)
        if token := self._take("quoted"):
            return _Expansion("words", text=re.sub(r"\\(.)", r"\1", token.text[1:-1]))
        if token := self._take("rule"):
            grammar, _, name = token.text[1:-1].rpartition(".")
            ours = grammar in (self._name, self._name.rpartition(".")[2])
            rule = _Expansion("rule", text=name if ours else token.text[1:-1], line=token.line)
            self._references.append(rule)
            return rule
        if token := self._take("(") or self._take("["):
            inner, closer = self._choice(depth + 1), _CLOSERS[token.kind]
            self._expect(closer, f"the `{closer}` for the `{token.kind}` of line {token.line}")
            return inner if token.kind == "(" else _optional(inner)
        return None


def _optional(part: _Expansion) -> _Expansion:
    return _Expansion("choice", (part, _NULL), log_probs=(0.0, 0.0))


class _Expander:
    def __init__(self, parser: _Parser, automaton: Automaton) -> None:
        self._parser = parser
        self._automaton = automaton
        self._open: dict[str, tuple[int, int]] = {}
        """The first and last state of each rule that is being expanded"""

    def add(self, expansion: _Expansion, source: int, target: int, depth: int) -> None:
        """Add paths from `source` to `target`, with no arc into the one or out of the other."""
        automaton, parts = self._automaton, expansion.parts
        if depth > 5 * _DEEPEST:
            line = next(iter(self._parser.public)).line
            raise self._parser.error(line, "its rules nest too deeply. Use fewer levels.")
        if expansion.kind == "words":
            automaton.phrase(source, target, expansion.text.split())
        elif expansion.kind == "sequence":
            for part in parts[:-1]:
                self.add(part, source, source := automaton.state(), depth + 1)
            self.add(parts[-1], source, target, depth + 1)
        elif expansion.kind == "choice":
            for part, log_prob in zip(parts, expansion.log_probs, strict=True):
                automaton.arc(source, first := automaton.state(), log_prob=log_prob)
                self.add(part, first, target, depth + 1)
        elif expansion.kind == "repeat":
            first, last = automaton.state(), automaton.state()
            for pair in ((source, first), (last, first), (last, target)):
                automaton.arc(*pair)
            self.add(parts[0], first, last, depth + 1)
        elif (name := expansion.text) in self._open:
            first, last = self._open[name]
            if last != target:
                raise self._parser.error(
                    expansion.line,
                    f"<{name}> leads back to itself with more to follow. "
                    "Put the reference last, or repeat with `+` or `*`.",
                )
            automaton.arc(source, first)
        else:
            automaton.arc(source, first := automaton.state())
            self._open[name] = first, target
            self.add(self._parser.rules[name], first, target, depth + 1)
            del self._open[name]
