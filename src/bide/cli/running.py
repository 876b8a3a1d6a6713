"""From a job's result to what is printed and the files that are written."""

import shlex
import sys
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import click

from bide._errors import DataError, ModelError
from bide._text import printable
from bide.engine.cluster import connected, on_cluster, table_on_dask
from bide.engine.state.saved import delivering, saved_state
from bide.jobs.stop.spec import PlanSpec
from bide.tables import Table
from bide.tables.writing import atomic, check_outputs, write_table, writing_to
from bide.views import verdict_of
from bide.views.terminal import lines_of, summary_table


@dataclass(frozen=True)
class Outputs:
    """Where a command's results go."""

    as_json: bool
    report: str | None
    out: str | None = None
    scheduler: str | None = None

    def run(self, kind: Any, spec: Any, files: list[str]) -> None:
        state, changes = spec.written.get("state"), spec.written.get("changes")
        check_outputs(
            [*files, *filter(None, [spec.written.get("outcomes")])],
            {"--out": self.out, "--report": self.report, "--state": state, "--changes": changes},
        )
        if self.scheduler is None:
            return self._run(kind, *kind.open(spec, files))
        if len(files) > 1:
            raise ModelError("--scheduler takes one folder.")
        if not (spec.whole or self.report):
            summaries = on_cluster(kind, spec, files[0], self.scheduler, self.out)
            return self._show(summaries, summary_table(summaries.summary, len(spec.by)))
        with connected(files[0], self.scheduler) as frame:
            self._run(kind, spec, replace(table_on_dask(kind, spec, frame), source=Path(files[0]).name))

    def _run(self, kind: Any, spec: Any, table: Table) -> None:
        with saved_state(kind, spec) as saved:
            result = kind.run(spec, table, saved, bool(self.out or self.report))
            with delivering(saved):
                self._write_page(result)
                if self.out and not (saved and saved.nothing_new and Path(self.out).exists()):
                    write_table(result.rows()[0], self.out)
                if changes := spec.written.get("changes"):
                    write_table(kind.changes(result), changes)
                self._show(result)

    def plan(self, spec: PlanSpec) -> None:
        from bide.jobs.plan.job import plan_for

        check_outputs([], {"--report": self.report})
        result = plan_for(spec)
        self._write_page(result)
        self._show(result)

    def _write_page(self, result: Any) -> None:
        if self.report:
            from bide.views.html import report

            text = report(verdict_of(result), shlex.join(["bide", *sys.argv[1:]]))
            with atomic(self.report) as temporary:
                temporary.write_text(text, encoding="utf-8")

    def _show(self, result: Any, lines: list[str] | None = None) -> None:
        """The `summary` as JSON, in UTF-8 on any console, or in sentences."""
        if sys.stdout is None:
            raise DataError("Could not write the output: it is closed.")
        with writing_to("the output"):
            for notice in result.notices:
                click.echo(printable(notice), err=True)
            if self.as_json:
                click.echo(result.summary.write_ndjson().encode().rstrip(b"\n"), nl=False)
            else:
                click.echo("\n".join(map(printable, lines or lines_of(verdict_of(result)))), nl=False)
            click.echo()  # unbuffered, a write that is cut short raises nothing, but the next one does
            if result.read:
                click.echo(printable(result.read), err=self.as_json)
