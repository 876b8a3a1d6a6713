"""The command and the Python call that give the page's answer, for a file in the current folder."""

import re
import shlex
from typing import Any

from bide._text import printable
from bide.app.form import AMOUNTS, SPECS, Options
from bide.options.spec import flag_of

_WIDTH = 88


def command(job: str, file: str | None, options: Options) -> str:
    """Quoted for a POSIX shell."""
    words, note = ["bide", job], ""
    if file is not None:
        words.append(f"./{file}" if file.startswith("-") else file)
    for name, value in options.items():
        flag = flag_of(name)
        if isinstance(value, bool):
            words.append(flag if value else f"--no-{flag[2:]}")
            continue
        values = value if isinstance(value, tuple) else (value,)
        if SPECS[job].options()[name].kind.metavar.endswith(",..."):
            if isinstance(value, tuple) and any("," in column for column in value):
                note = f"# {flag} takes no name with a comma. Rename that column, or use the Python call.\n"
            values = (",".join(values),)
        for text in values:
            words += [f"{flag}={text}"] if text.startswith("-") else [flag, text]
    return note + " ".join(map(_quoted, words))


def _quoted(word: str) -> str:
    """A terminal acts on control characters that are pasted into it, even in quotes. They are spelt out."""
    if printable(word) == word:
        return shlex.quote(word)
    plain = (
        chr(byte) if 32 <= byte < 127 and byte not in b"'\\!" else f"\\{byte:03o}" for byte in word.encode()
    )
    return f"$'{''.join(plain)}'"


def python(job: str, file: str | None, options: Options) -> str:
    """A script that leaves the result in `answer`, and prints it."""
    arguments = [] if file is None else [_literal(file)]
    for name, value in options.items():
        is_amount = SPECS[job].options()[name].kind.metavar in AMOUNTS
        arguments.append(f"{name}={_amount(value) if is_amount else _literal(value)}")
    arguments += ["summary=True"] * (job == "track")
    call = f"answer = bide.{job}({', '.join(arguments)})"
    if len(call) > _WIDTH:
        call = "\n".join([f"answer = bide.{job}(", *(f"    {argument}," for argument in arguments), ")"])
    return f"import bide\n\n{call}\nprint(answer)\n"


def _amount(value: Any) -> str:
    """A plain number needs no quotes."""
    plain = isinstance(value, str) and re.fullmatch(r"-?(0|[1-9][0-9]{0,14})(\.[0-9]+)?", value)
    return value if plain else _literal(value)


def _literal(value: Any) -> str:
    if isinstance(value, tuple):
        return f"[{', '.join(map(_literal, value))}]"
    text = repr(value)
    return f'"{text[1:-1]}"' if isinstance(value, str) and '"' not in text else text
