"""A model behind an endpoint. Its predictions are logged, so no record is sent twice."""

import json
from typing import Any

import numpy as np
import pandas as pd

from miaudit.arrays import Array
from miaudit.config.audit import AuditSettings
from miaudit.config.tasks import DEFAULT_TASK
from miaudit.data.inputs import Inputs, as_dense, take
from miaudit.errors import AuditError
from miaudit.models.base import Model
from miaudit.models.mlflow_client import MlflowClient
from miaudit.models.named_outputs import as_outputs
from miaudit.models.prediction_log import PredictionLog, digest
from miaudit.progress import Progress
from miaudit.store.entries import Store
from miaudit.store.keys import make_key


class Endpoint(Model):
    name = "endpoint"
    has_file = False

    def __init__(self, settings: AuditSettings, store: Store) -> None:
        if not (settings.endpoint and settings.model_version and settings.query_budget):
            raise AuditError(
                "An endpoint needs --query-budget, the most records to send, and --model-version, "
                "a name for what it serves now: predictions are reused under that name."
            )
        self._client = MlflowClient(settings.endpoint, settings.rate, settings.timeout)
        self._store, self._settings = store, settings
        self._logs: dict[str, PredictionLog] = {}
        self._budget_left = settings.query_budget

    def predict(self, inputs: Inputs) -> Array:
        columns = list(inputs.columns) if isinstance(inputs, pd.DataFrame) else None
        key = make_key("endpoint", self._client.url, self._settings.model_version, columns)
        if key not in self._logs:
            self._logs[key] = PredictionLog(self._store, key, self.task in (None, DEFAULT_TASK))
        log, size = self._logs[key], self._settings.batch_size
        digests: list[bytes] = []
        progress = Progress("Asking the endpoint", inputs.shape[0], every=2)
        for start in range(0, inputs.shape[0], size):
            rows = _as_json(as_dense(take(inputs, slice(start, start + size))))
            digests += map(digest, rows)
            if new := list(dict.fromkeys(row for row in rows if digest(row) not in log.known)):
                log.add(new, self.predict_batch((columns, new)))
            progress.advance(len(rows))
        if not all(each in log.known for each in digests):  # the log dropped a bad first batch
            return self.predict(inputs)
        return self._read(as_outputs([json.loads(log.known[each]) for each in digests]))

    def predict_batch(self, inputs: tuple[list[str] | None, list[str]]) -> list[Any]:
        """Send one request. `inputs` are any column names, and each record as JSON."""
        columns, rows = inputs
        self._budget_left -= len(rows)
        if self._budget_left < 0:
            raise AuditError(f"The audit would pass its budget of {self._settings.query_budget:,}.")
        data = f"[{','.join(rows)}]"
        body = f'{{"inputs":{data}}}'
        if columns is not None:
            body = f'{{"dataframe_split":{{"columns":{json.dumps(columns)},"data":{data}}}}}'
        return _by_rows(self._client.predict(body), len(rows))


def _as_json(inputs: Inputs) -> list[str]:
    cells = np.array(inputs.astype(object))
    cells[pd.isna(cells)] = None
    return [json.dumps(row, separators=(",", ":"), default=str) for row in cells.tolist()]


def _by_rows(given: Any, count: int) -> list[Any]:
    """Return one prediction a record. An endpoint gives them by rows or, if named, by columns."""
    if isinstance(given, dict):
        # skl2onnx's list of classes and a server's own notes have no row for each record.
        columns = {n: v for n, v in given.items() if isinstance(v, list) and n != "class_labels"}
        if len(columns) == 1:
            (given,) = columns.values()
        elif all(len(each) == count for each in columns.values()):
            rows = zip(*columns.values(), strict=True)
            given = [dict(zip(columns, row, strict=True)) for row in rows]
    if isinstance(given, list) and len(given) > count and len(given) % count == 0:
        # For a table, MLflow's ONNX flavour flattens a matrix of scores into one column.
        cells = [list(row.values()) if isinstance(row, dict) else None for row in given]
        if all(cell and len(cell) == 1 and isinstance(cell[0], float) for cell in cells):
            given = np.reshape(np.array(cells), (count, -1)).tolist()
    if not isinstance(given, list) or len(given) != count:
        raise AuditError(f"The endpoint did not give one prediction for each of {count} rows.")
    return given
