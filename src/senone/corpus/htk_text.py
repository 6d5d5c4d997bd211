"""Words and names as HTK's files write them."""


def htk_string(text: str, quoted: bool = False) -> str:
    """Quoted where HTK would take it for a number, or a quote or backslash in it for syntax."""
    if not quoted and text[0] not in "'\"0123456789+-./" and "\\" not in text:
        return text
    return '"' + text.replace("\\", "\\\\").replace('"', '\\"') + '"'
