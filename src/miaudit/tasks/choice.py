"""Choosing the task of an audit from what the model states and from the records' labels."""

import numpy as np

from miaudit.config.tasks import DEFAULT_TASK, WITH_SEVERAL_LABELS
from miaudit.data.events import event_column
from miaudit.data.labels import are_numbers
from miaudit.data.spelling import loosely
from miaudit.records.records import Records


def task_for(stated: str | None, records: Records) -> str | None:
    """Return the task. `stated` is that of --task or the model, which may suppose one label."""
    if records.labels.ndim == 1:
        return stated
    # A 2-D array of an event and a time may just as well be a regressor's two targets.
    fields = np.dtype(records.label_type)
    is_structured = fields.names and not fields.hasobject
    may_be_survival = stated in (None, "outputs") or (stated == "regression" and is_structured)
    if may_be_survival and _are_event_and_time(records, stated is None and not is_structured):
        return "survival"
    return WITH_SEVERAL_LABELS.get(stated or DEFAULT_TASK, stated)


def _are_event_and_time(records: Records, may_be_classes: bool) -> bool:
    """Whether the labels are a 0 or 1 and another number. Few whole numbers may be classes."""
    if records.labels.shape[1] != 2 or not are_numbers(list(set(records.labels.ravel()))):
        return False
    numbers = np.vectorize(loosely, [float])(records.labels)
    are_classes = may_be_classes and not (numbers % 1).any()
    return event_column(numbers) is not None and not are_classes
