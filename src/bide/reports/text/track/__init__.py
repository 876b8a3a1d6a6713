"""A `track` result in plain sentences: the action and its worth first, then why, and the statistics last."""

from bide._words import count
from bide.jobs.track.job import TrackResult
from bide.reports.listing import SHOWN, listing
from bide.reports.text.track import catalogue, series
from bide.reports.text.track.ranking import by_urgency, group_rows
from bide.reports.text.track.review import review_lines
from bide.reports.text.track.terms import premises

__all__ = ["TrackResult", "brief", "by_urgency", "group_rows", "headline", "premises", "reasons", "sentences"]


def sentences(result: TrackResult) -> str:
    """The verdict and its reasons; for groups, with those that most need action."""
    lines = [headline(result)]
    if (groups := result.summary.height) > 1:
        header, rows = group_rows(result, SHOWN)
        lines += ["", listing(header, rows, groups, result.keys.width + 1), ""]
    return "\n".join([*lines, *reasons(result)])


def headline(result: TrackResult) -> str:
    """The action, what it is worth, and whether other costs would change it."""
    part = catalogue if result.summary.height > 1 else series
    return f"{part.action(result)}{part.worth(result)}{part.leaning(result)}"


def reasons(result: TrackResult) -> list[str]:
    if result.summary.height > 1:
        return [*review_lines(result), *catalogue.reasons(result)]
    return [*series.reasons(result), *review_lines(result)]


def brief(result: TrackResult) -> str:
    """The verdict and its one or two main figures."""
    verdict = catalogue.action(result) if result.summary.height > 1 else series.brief(result)
    return f"{verdict} The rule makes {count(int(result.summary['revisions'].sum()), 'revision')} in all."
