"""Files and frames to clean columns, and back. Nothing here knows any mathematics."""

# Imported on first use, so that parsing a flag such as 12/y does not load Polars.
import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
