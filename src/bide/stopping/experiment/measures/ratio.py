"""Any total over any size, such as revenue over visitors. Only the rows' scatter shows its noise."""

from dataclasses import replace

from bide.stopping.experiment.measures.values import VALUES

RATIO = replace(VALUES, name="ratio", opaque=True)
