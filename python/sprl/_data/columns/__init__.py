"""A raw table's columns: what each holds, and how it is encoded for the learners."""

from sprl._base.extras import needs_extra

with needs_extra("table"):
    import pandas  # noqa: F401
    import scipy  # noqa: F401
