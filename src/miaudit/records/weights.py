"""The sample weights with which reference models train on the records."""

import numpy as np
import pandas as pd

from miaudit.arrays import Floats, Ints
from miaudit.errors import AuditError
from miaudit.records.records import Records


def sample_weights(records: Records, labels: Ints, column: str | None) -> Floats | None:
    """Return a weight for each of the joined records, or None if the model trained without any.

    A missing weight is never filled in with a constant, which would mark the non-members.
    """
    about = records.about
    is_member = (about["source"] == "members").to_numpy()
    given = about.get("weight", pd.Series(np.nan, about.index))
    if given[is_member].isna().all():
        if column:
            raise AuditError(f"The members have no sample weights in a column '{column}'.")
        if "weight" in about:
            raise AuditError("The members have no sample weights, and other records have some.")
        return None
    weights = pd.to_numeric(given, errors="coerce").to_numpy(float, na_value=np.nan)
    is_valid = np.isfinite(weights) & (weights >= 0)
    if (faulty := ~is_valid & (is_member | given.notna().to_numpy())).any():
        raise AuditError(
            f"{records.first(faulty)} has the sample weight '{given[faulty].iloc[0]}'. A weight is "
            f"a number, 0 or more ({faulty.sum():,} such records in all)."
        )
    # Class weights that were balanced within each file would tell the files apart.
    by_label = pd.Series(weights[is_member]).groupby(labels[is_member])
    if (by_label.nunique() == 1).all() and np.isin(labels, labels[is_member]).all():
        return by_label.first()[labels].to_numpy()
    if not is_valid.all():
        raise AuditError(
            f"{records.first(~is_valid)} has no sample weight ({(~is_valid).sum():,} in all). "
            "Reference models train on these records too, so give them weights by the same rule "
            "and on the same scale as the members'."
        )
    return weights
