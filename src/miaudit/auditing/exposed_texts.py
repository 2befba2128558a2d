"""The private page of a language model's most exposed texts, with their leaking tokens marked."""

from typing import Any

import numpy as np
import pandas as pd

from miaudit.attacks.tokens.midpoint import token_evidence
from miaudit.auditing.prepared import Prepared
from miaudit.data.inputs import take
from miaudit.models.language import LanguageModel
from miaudit.report.templates import render
from miaudit.signals.table import load_table
from miaudit.specs import VerdictSpec

MOST_TEXTS = 50
# A token's mark is as strong as the number of these quantiles, over all tokens, that it is above.
MARKED_QUANTILES = (0.75, 0.9, 0.98)


def exposed_texts_page(prepared: Prepared, spec: VerdictSpec, ranked: pd.DataFrame) -> str | None:
    """Render the page, or return None if the audit has no texts. `ranked` lists the records."""
    store, about = prepared.design.store, prepared.membership.about
    target = store.held("models", prepared.design.target)
    if not (target and isinstance(target.model, LanguageModel)):
        return None
    shown = ranked[ranked["member"]][:MOST_TEXTS]
    listed, wanted = (pd.MultiIndex.from_frame(each[["source", "row"]]) for each in (about, shown))
    rows, tokens = listed.get_indexer(wanted), target.known_tokens
    if not (pieces := target.model.pieces(take(target.examples.inputs, rows))):
        return None
    tables = [load_table(store, key)[: len(tokens)] for key in spec.references]
    base = load_table(store, spec.base).tokens if spec.base else None
    references = [each.tokens for each in tables if each.tokens]
    evidence = token_evidence(tokens, references, np.array([each.member for each in tables]), base)
    levels = tokens.split(np.searchsorted(np.quantile(evidence, MARKED_QUANTILES), evidence))
    texts = [
        record | {"tokens": _marked(own, levels[row])}
        for record, own, row in zip(shown.to_dict("records"), pieces, rows, strict=True)
    ]
    compared = "references" if references else "base" if base else None
    return render("exposed_texts.html.jinja", for_owner=True, texts=texts, compared=compared)


def _marked(pieces: list[tuple[str, bool]], levels: Any) -> list[tuple[str, int | None]]:
    """Pair each token's text with its mark, which is None for a token that is not scored."""
    of_scored = iter(levels.tolist())
    return [(text, next(of_scored, 0) if is_scored else None) for text, is_scored in pieces]
