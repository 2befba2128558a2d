"""A model behind an endpoint. Its answers are logged, so no record is sent twice."""

import hashlib
import json
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from miaudit.arrays import Array
from miaudit.auditing.subjects.base import Inputs, Subject, take
from miaudit.auditing.subjects.mlflow_client import MlflowClient
from miaudit.config.audit import AuditSettings
from miaudit.errors import AuditError
from miaudit.extraction.log import read_parts, write_part
from miaudit.progress import Progress
from miaudit.store.entries import Store
from miaudit.store.keys import make_key


class Endpoint(Subject):
    name = "endpoint"

    def __init__(self, settings: AuditSettings, store: Store) -> None:
        if not (settings.endpoint and settings.model_version and settings.query_budget):
            raise AuditError(
                "An endpoint needs --query-budget, the most records to send, and --model-version, "
                "a name for what it serves now: answers are reused under that name."
            )
        self._client = MlflowClient(settings.endpoint, settings.rate, settings.timeout)
        self._store, self._settings = store, settings
        self._known: dict[str, dict[bytes, str]] = {}
        self._sent = 0

    def ask(self, inputs: Inputs) -> Array:
        names = list(inputs.columns) if isinstance(inputs, pd.DataFrame) else None
        key = make_key("endpoint", self._client.url, self._settings.model_version, names)
        known = self._log(key)
        size = self._settings.batch_size
        marks: list[bytes] = []
        progress = Progress("Asking the endpoint", len(inputs), every=2)
        for start in range(0, len(inputs), size):
            rows = _as_json(take(inputs, slice(start, start + size)))
            marks += map(_mark, rows)
            if new := list(dict.fromkeys(row for row in rows if _mark(row) not in known)):
                answers = self._ask((names, new))
                table = pa.table({"query": new, "answer": answers})
                write_part(self._store, key, len(known), table, {"encoding": "json"})
                known |= zip(map(_mark, new), answers, strict=True)
            progress.advance(len(rows))
        return self._stacked([json.loads(known[mark]) for mark in marks])

    def _log(self, key: str) -> dict[bytes, str]:
        if key not in self._known:
            self._known[key] = {
                _mark(query): answer
                for part in read_parts(self._store, key)
                for query, answer in zip(*part.to_pydict().values(), strict=True)
            }
        return self._known[key]

    def _ask(self, inputs: Any) -> Any:
        names, rows = inputs
        self._sent += len(rows)
        if self._sent > (self._settings.query_budget or 0):
            raise AuditError(f"The audit would pass its budget of {self._settings.query_budget:,}.")
        body = f'{{"inputs":[{",".join(rows)}]}}'
        if names is not None:
            body = (
                f'{{"dataframe_split":{{"columns":{json.dumps(names)},"data":[{",".join(rows)}]}}}}'
            )
        answers = self._client.predict(body)
        if isinstance(answers, dict) and len(answers) == 1:  # a named tensor
            (answers,) = answers.values()
        if not isinstance(answers, list) or len(answers) != len(rows):
            raise AuditError(
                f"The endpoint did not give one prediction for each of {len(rows)} rows."
            )
        if pd.isna(self._stacked(answers)).any():  # and so it is not logged
            raise AuditError("The endpoint gave predictions that are null or NaN.")
        return [json.dumps(answer) for answer in answers]

    def _stacked(self, answers: list[Any]) -> Array:
        try:
            if isinstance(answers[0], dict):  # a frame's rows, with a column for each class
                names = list(answers[0])
                answers = [[answer[name] for name in names] for answer in answers]
                self.column_names = names
            return np.array(answers)
        except (ValueError, KeyError, TypeError):
            raise AuditError("The endpoint's predictions differ in shape.") from None


def _as_json(inputs: Inputs) -> list[str]:
    cells = np.array(inputs.astype(object))
    cells[pd.isna(cells)] = None
    return [json.dumps(row, separators=(",", ":"), default=str) for row in cells.tolist()]


def _mark(query: str) -> bytes:
    return hashlib.sha256(query.encode()).digest()[:16]
