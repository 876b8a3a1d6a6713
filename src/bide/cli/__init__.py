"""The `bide` command."""

import atexit
import gc
import io
import logging
import os
import sys
from typing import Any

import click

from bide._errors import BideError
from bide.cli.commands import app, backtest, band, choose, learn, plan, stop, track


class _Commands(click.Group):
    """Turns a refusal into one message and exit status 2."""

    def invoke(self, ctx: click.Context) -> Any:
        try:
            return super().invoke(ctx)
        except BrokenPipeError:
            raise  # click ends quietly when the reader of the output has gone
        except (BideError, OSError) as error:
            click.echo(f"Error: {error}", err=True)
            _drop_unwritten_output()
            ctx.exit(2)
        except MemoryError:
            click.echo("Error: this needs more memory than there is. Use --where, or a cluster.", err=True)
            ctx.exit(2)


def _drop_unwritten_output() -> None:
    """On a full disk, Python would try again as it exits, and add a message of its own."""
    try:
        if sys.stdout is not None:
            sys.stdout.flush()
    except OSError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())


@click.group(
    cls=_Commands, context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100}
)
@click.version_option(package_name="bide")
def main() -> None:
    """Tells you when noisy evidence is worth acting on, given what acting costs.

    \b
      bide app
      bide track prices.csv --switch-cost 500 --error-cost 100@0.10
      bide stop test.csv --arm group --control A --value spend --lift 2% --horizon 1y

    For tab completion in bash: eval "$(_BIDE_COMPLETE=bash_source bide)". So too for zsh and fish.
    """
    # Loading Numba makes many objects and no garbage. Looking for some would add a third to a short run.
    gc.set_threshold(1_000_000)
    atexit.register(gc.freeze)
    if isinstance(sys.stdout, io.TextIOWrapper):  # a key may hold letters that this console lacks
        sys.stdout.reconfigure(errors="backslashreplace")
    log = logging.getLogger("bide")
    log.setLevel(logging.INFO)
    log.handlers = [logging.StreamHandler()]


for _command in (app, track, backtest, stop, choose, learn, plan, band):
    main.add_command(_command)
