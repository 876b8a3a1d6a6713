"""When noisy evidence is worth acting on, by a threshold that follows from your costs."""

# The public names are listed once, in __init__.pyi, and each is imported on first use:
# NumPy alone would double the start-up time of the command.
import lazy_loader

__version__ = "0.2.0"

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
