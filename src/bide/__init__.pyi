from ._errors import BideError as BideError
from ._errors import DataError as DataError
from ._errors import ModelError as ModelError
from ._errors import StateError as StateError
from .filtering.kalman import kalman as kalman
from .filtering.level import LocalLevel as LocalLevel
