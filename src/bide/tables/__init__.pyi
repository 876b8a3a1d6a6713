from .clock import Times as Times
from .files import read as read
from .files import sheets as sheets
from .frames import from_frame as from_frame
from .frames import like as like
from .table import Reading as Reading
from .table import Table as Table
