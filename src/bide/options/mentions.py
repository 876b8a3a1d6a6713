"""The options that a message names. Messages write them as flags, and each face spells them its own way."""

import re
from typing import Any, NamedTuple, TypeAlias

from bide.options.spec import Option, Spec

# Users' own text is in quotes, and is passed over.
_FLAG = re.compile(
    r'"[^"]*"|(?P<flag>(?<![\w-])--(?P<no>no-)?(?P<name>[a-z-]+))(?P<value> -?\w[\w%/@:,.=-]*(?<![,.:]))?'
)


class Mention(NamedTuple):
    """An option, with the `value` that a message gives it, if any. That is False for a --no- flag.

    Attributes:
        ask: Its question, as the page puts it.
        flag: The mention as the message has it.
    """

    name: str
    ask: str
    value: str | bool | None
    flag: str = ""
    switch: bool = False

    @property
    def keyword(self) -> str:
        """As Python has it."""
        if self.value is None:
            return self.name + "=True" * self.switch
        bare = self.value is False or re.fullmatch(r"-?[\d.]+", str(self.value))
        return f"{self.name}={self.value}" if bare else f'{self.name}="{self.value}"'

    @property
    def words(self) -> str:
        """For someone who has never seen the command."""
        value = ("yes" if self.value is None else "no") if self.switch else self.value
        return f"“{value}” for " * bool(value) + f"the setting “{self.ask}”" if self.ask else self.flag


Sentence: TypeAlias = str | list[str | Mention]


def mentions(message: str, kind: type[Spec]) -> list[str | Mention]:
    """A message in parts. A flag that this kind of spec lacks stays text."""
    parts: list[str | Mention] = []
    done, options = 0, kind.options()
    for match in _FLAG.finditer(message):
        if option := options.get((match["name"] or "").replace("-", "_")):
            word, switch = (match["value"] or "").strip(), option.kind.form in ("switch", "either")
            valued = not switch and _is_value(option, word, message.startswith(". ", match.end()))
            value, end = (
                (word, match.end()) if valued else (False if match["no"] else None, match.end("flag"))
            )
            mention = Mention(option.name, option.ask, value, message[match.start() : end], switch)
            parts, done = [*parts, message[done : match.start()], mention], end
    return [*parts, message[done:]]


def _is_value(option: Option[Any, Any], word: str, last: bool) -> bool:
    """Whether the word after a flag is its value, and not the rest of the sentence."""
    named = word in option.kind.choices or (last and word != "" and option.kind.metavar.startswith("COLUMN"))
    return named or bool(re.search(r"[\d,]|^none$", word))


def spelt(sentence: Sentence, spelling: str = "flag") -> str:
    """With each mention as its "flag", "keyword" or "words"."""
    return "".join(part if isinstance(part, str) else getattr(part, spelling) for part in sentence)
