"""When noisy evidence is worth acting on, by a threshold that follows from your costs.

Start with the call for your question. Each takes a file or a frame, and its own help lists the options.

    bide.track("sales.csv", switch_cost=200, error_cost="100@10")
        Hold a published number, or revise it?
    bide.backtest(...)
        What would that have cost, beside simple rules?
    bide.stop("test.csv", arm="group", lift="2%", horizon="1y")
        Continue a test, stop it, or adopt the variant?
    bide.choose("ads.csv", arm="headline", ...)
        How should the traffic be split?

`plan` sizes a test beforehand, and `learn` fits `lift` to past ones. `Tracker` and `Stopper` take a row at a
time. The two papers' models are `Bandit`, `StateSpace` and `Band`.
"""

# The public names are listed once, in __init__.pyi, and each is imported on first use:
# NumPy alone would double the start-up time of the command.
import lazy_loader

__version__ = "0.2.0"

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
