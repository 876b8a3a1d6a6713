"""Do `stop`'s plain effects and standard errors agree with tea-tasting's?

    python -m benchmarks.agreement FOLDER

FOLDER holds hillstrom_email.csv and cookie_cats.csv. Exits with 1 if any case is outside its margin.
"""

import sys
from pathlib import Path
from typing import Any, NamedTuple

import polars as pl
import tea_tasting as tt

import bide

# Both are in standard errors. The libraries estimate a few small terms differently, such as the variance of
# a success from both arms or from each.
EFFECT_MARGIN = 0.01
ERROR_MARGIN = 0.01


class Case(NamedTuple):
    total: str
    size: str | None = None
    covariate: str | None = None
    flag: str = "value"
    repeated: bool = False  # whether bide gets each user as two rows, with --unit

    def __str__(self) -> str:
        over = f" / {self.size}" * bool(self.size)
        given = f", given {self.covariate}" * bool(self.covariate)
        return f"--{self.flag} {self.total}{over}{given}{', two rows a user' * self.repeated}"


HILLSTROM = [
    Case("spend"),
    Case("conversion", flag="successes"),
    Case("spend", "visit"),
    Case("conversion", "visit", flag="successes"),
    Case("spend", covariate="history"),
    Case("visit", covariate="recency", flag="successes"),
    Case("spend", "history", "recency"),
    Case("spend", covariate="history", repeated=True),
]
# This file has nothing from before the test, so its "covariate" only checks the arithmetic.
COOKIE_CATS = [
    Case("sum_gamerounds"),
    Case("sum_gamerounds", flag="counts"),
    Case("retention_7", flag="successes"),
    Case("sum_gamerounds", "days_seen"),
    Case("retention_7", covariate="retention_1", flag="successes"),
    Case("sum_gamerounds", "days_seen", "retention_1"),
]


def ours(users: pl.DataFrame, case: Case, **scale: Any) -> dict[str, Any]:
    users = users.with_row_index("user")
    if case.repeated:
        users = pl.concat(users.with_columns(pl.col(case.total) * share) for share in (0.25, 0.75))
    verdict = bide.stop(
        users,
        **{case.flag: case.total},
        trials=case.size,
        covariate=case.covariate,
        unit="user" if case.repeated or case.size else None,
        arm="arm",
        control="control",
        split=(users["arm"] == "treatment").mean(),  # as it fell, since only the estimates are compared
        horizon=1e6,
        summary=True,
        **scale,
    )
    return verdict.row(0, named=True)


def theirs(users: pl.DataFrame, case: Case) -> Any:
    metric = tt.RatioOfMeans(case.total, case.size, case.covariate)
    return metric.analyze(users, "control", "treatment", "arm")


def compare(name: str, users: pl.DataFrame, case: Case) -> bool:
    peer = theirs(users, case)
    error = peer.effect_size / peer.statistic
    plain, relative = ours(users, case, absolute=True, lift=10 * error), ours(users, case, lift="50%")
    print(
        f"| {name} | {case} | {plain['observed']:.5g} | {peer.effect_size:.5g} "
        f"| {plain['standard_error']:.5g} | {error:.5g} "
        f"| {relative['observed']:+.2%} | {peer.rel_effect_size:+.2%} |"
    )
    gaps = plain["observed"] - peer.effect_size, (relative["observed"] - peer.rel_effect_size) * peer.control
    same_error = abs(plain["standard_error"] - error) <= ERROR_MARGIN * error
    return same_error and max(map(abs, gaps)) <= EFFECT_MARGIN * error


def two_arms(users: pl.DataFrame, column: str, control: str, treatment: str) -> pl.DataFrame:
    arm = pl.col(column).replace_strict({control: "control", treatment: "treatment"}, default=None)
    return users.with_columns(arm=arm).drop(column).drop_nulls("arm")


def main(folder: Path) -> int:
    email = pl.read_csv(folder / "hillstrom_email.csv", infer_schema_length=None)
    game = pl.read_csv(folder / "cookie_cats.csv").cast({pl.Boolean: pl.Int64})
    game = game.with_columns(days_seen=1 + pl.col("retention_1") + pl.col("retention_7"))
    tests = [
        ("Hillstrom, men's", two_arms(email, "segment", "No E-Mail", "Mens E-Mail"), HILLSTROM),
        ("Hillstrom, women's", two_arms(email, "segment", "No E-Mail", "Womens E-Mail"), HILLSTROM),
        ("Cookie Cats", two_arms(game, "version", "gate_30", "gate_40"), COOKIE_CATS),
    ]
    print("| Test | Measure | Effect | tea-tasting | Standard error | tea-tasting | Lift | tea-tasting |")
    print("|---|---|--:|--:|--:|--:|--:|--:|")
    agreed = [compare(name, users, case) for name, users, cases in tests for case in cases]
    print(f"\n{sum(agreed)} of {len(agreed)} agree.")
    return int(not all(agreed))


if __name__ == "__main__":
    sys.exit(main(Path(sys.argv[1])) if len(sys.argv) == 2 else __doc__)
