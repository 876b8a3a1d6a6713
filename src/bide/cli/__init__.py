"""The `bide` command: flags only. Commands import their job when they run, to keep --help quick."""

import logging
from typing import Any

import click

from bide._errors import BideError


class _Commands(click.Group):
    """Turns a refusal into one message and exit status 2."""

    def invoke(self, ctx: click.Context) -> Any:
        try:
            return super().invoke(ctx)
        except BrokenPipeError:
            raise  # click ends quietly when the reader of the output has gone
        except (BideError, OSError) as error:
            click.echo(f"Error: {error}", err=True)
            ctx.exit(2)


@click.group(
    cls=_Commands, context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100}
)
@click.version_option(package_name="bide")
def main() -> None:
    """Tells you when noisy evidence is worth acting on, given what acting costs."""
    log = logging.getLogger("bide")
    log.setLevel(logging.INFO)
    log.handlers = [logging.StreamHandler()]
