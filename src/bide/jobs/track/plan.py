"""From what the user asked for to a rule."""

from typing import Any

from bide._errors import ModelError
from bide.filtering.level.model import LocalLevel
from bide.revising.auto import Auto
from bide.revising.level import LevelRule
from bide.revising.rate import SuccessRate
from bide.revising.rule import Rule


def rule_for(model: Any, rates: bool) -> Rule:
    """The rule that `model` names; `rates` says that the data are successes in trials."""
    if rates != isinstance(model, SuccessRate) and model is not None:
        raise ModelError("Successes in trials go with the SuccessRate model, and it with them alone.")
    if isinstance(model, LocalLevel):
        return LevelRule(model)
    if model in ("level", LocalLevel):
        return LevelRule()
    if model in (None, "auto"):
        return SuccessRate() if rates else Auto()
    if not hasattr(model, "needs"):
        raise ModelError(f'model={model!r} is not one for these data. Try None, "level" or a LocalLevel.')
    return model
