"""From the model that the user named to a learner and a decider."""

from typing import Any

from bide._errors import ModelError
from bide.filtering.auto.learner import Auto
from bide.filtering.learner import Learner
from bide.filtering.level.model import LevelLearner, LocalLevel
from bide.filtering.rate import SuccessRate
from bide.revising.loop import Rule
from bide.revising.losses.squared import Squared


def rule_for(model: Any, rates: bool) -> Rule:
    """The rule that `model` names; `rates` says that the data are successes in trials."""
    if isinstance(model, Rule):
        return model
    if rates != isinstance(model, SuccessRate) and model is not None:
        raise ModelError("Successes in trials go with the SuccessRate model, and it with them alone.")
    if isinstance(model, LocalLevel):
        model = LevelLearner(model)
    elif model in ("level", LocalLevel):
        model = LevelLearner()
    elif model in (None, "auto"):
        model = SuccessRate() if rates else Auto()
    if not isinstance(model, Learner):
        raise ModelError(f'model={model!r} is not one for these data. Try None, "level" or a LocalLevel.')
    return Rule(model, Squared())
