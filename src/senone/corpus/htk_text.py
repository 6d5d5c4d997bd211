"""Words and names as HTK's files write them."""

import re

_STRING = re.compile(r""" "((?:\\.|[^"\\])*)" | '((?:\\.|[^'\\])*)'(?!\S) | (\S+) """, re.VERBOSE)
_SYNTAX = re.compile(r"""["'\\]""")
_ESCAPE = re.compile(r"((?:\\[0-3][0-7]{2})+)|\\(.)")


def htk_strings(line: str) -> list[str]:
    """A line's fields, unquoted. HTK writes each byte beyond ASCII as three octal digits."""

    if not _SYNTAX.search(line):
        return line.split()

    def unescaped(match: re.Match[str]) -> str:
        octal = (match[1] or "").split("\\")[1:]
        return match[2] or bytes(int(byte, 8) for byte in octal).decode(errors="replace")

    return [_ESCAPE.sub(unescaped, "".join(groups)) for groups in _STRING.findall(line)]


def htk_string(text: str, quoted: bool = False) -> str:
    """Quoted where HTK would take it for a number, or a quote or backslash in it for syntax."""
    if not quoted and text[0] not in "'\"0123456789+-./" and "\\" not in text:
        return text
    return '"' + text.replace("\\", "\\\\").replace('"', '\\"') + '"'
