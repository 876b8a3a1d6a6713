"""What a user can ask of `band`."""

from bide._errors import ModelError
from bide.options import headings
from bide.options.series import CostSpec
from bide.options.spec import Figure, Number, Option, flag_of, quantity

# With any of these, the answer is two edges and two targets in place of one half-width.
EDGE_OPTIONS = ("over", "under", "move_cost", "min", "max", "lead", "review", "estimate")


class BandSpec(CostSpec, group=headings.TIMING):
    size: Number = Option(
        quantity("CHANCE", "probability"),
        "In place of --switch-cost: your test's size.",
        group=headings.COSTS,
    )
    variance: Number = Option(
        quantity("VARIANCE", "positive"), "Of a moving estimate's change in a period.", group=headings.MODEL
    )
    step: Figure = Option(
        quantity("PERIODS"), "With --variance, the time between looks; 0 for no pause.", default=1
    )
    noise_var: Figure = Option(
        quantity("VARIANCE", "positive"),
        "Of a period's reading. With --variance it is 0 unless given.",
        default=1,
        group=headings.MODEL,
    )
    lead: Number = Option(
        quantity("PERIODS", "non_negative"), "How long a revision takes to come into force."
    )
    review: Number = Option(
        quantity("PERIODS", "positive"), "The time between decisions. By default, every look."
    )
    estimate: Number = Option(
        quantity("VALUE"),
        "Where the estimate stands. Needed with --min or --max.",
        group=headings.OTHER_COSTS,
    )

    def __post_init__(self) -> None:
        self.refuse_columns()
        self.check_costs()
        if len(self.asked("switch_cost", "size")) != 1:
            raise ModelError("Give either --switch-cost, or the test size that you use: --size 5%.")
        if self.variance and not (self.switch_cost or (self.move_cost and self.size is None)):
            raise ModelError("--variance needs a --switch-cost above 0. --size is for a constant.")
        if self.variance and self.asked("noise_var") and self.over is None:
            raise ModelError("With --variance, --noise-var matters only to --over and --under. Leave it out.")
        if self.asked("step") and not self.variance:
            raise ModelError("--step goes with --variance.")
        for option in self.asked(*EDGE_OPTIONS):
            if not self.variance:
                raise ModelError(f"{flag_of(option)} is for an estimate that keeps moving. Add --variance.")
            if not self.step > 0:
                raise ModelError(f"{flag_of(option)} needs a time between looks. Give a --step above 0.")
        if self.asked("min", "max") and self.estimate is None:
            raise ModelError("Near a bound, the band depends on where the estimate stands. Add --estimate.")
