"""What a user can ask of `band`."""

from dataclasses import dataclass

from bide._errors import ModelError
from bide.jobs.spec import Figure, Number, Option, quantity
from bide.jobs.track.spec import Costs


@dataclass(eq=False, repr=False, kw_only=True)
class BandSpec(Costs):
    size: Number = Option(quantity("CHANCE", "probability"), "In place of --switch-cost: your test's size.")
    variance: Number = Option(quantity("VARIANCE", "positive"), "Of a moving estimate's change in a period.")
    step: Figure = Option(quantity("PERIODS"), "With --variance, the time between looks; 0 for no pause.", 1)
    noise_var: Figure = Option(quantity("VARIANCE", "positive"), "For a constant: of a period's reading.", 1)

    def __post_init__(self) -> None:
        self.refuse_columns()
        self.check_costs()
        if len(self.asked("switch_cost", "size")) != 1:
            raise ModelError("Give either --switch-cost, or the test size that you use: --size 5%.")
        if self.variance and (not self.switch_cost or self.asked("noise_var")):
            raise ModelError(
                "--variance needs a --switch-cost above 0. --size and --noise-var are for a constant."
            )
        if self.asked("step") and not self.variance:
            raise ModelError("--step goes with --variance.")
