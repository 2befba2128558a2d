"""From a language model's predictions to a score table, and that table's file."""

import numpy as np
import pytest
from language_models import Bigrams, make_texts

from miaudit.arrays import loss_of_margin
from miaudit.data.tokens import Tokens
from miaudit.errors import AuditError
from miaudit.signals.table import ScoreTable, read_table, write_table
from miaudit.tasks.causal_lm import CausalLm
from miaudit.tasks.examples import Examples, Fitted

TEXTS = make_texts(30, seed=0)


def table_of(model, texts=TEXTS):
    rows, labels = np.arange(len(texts)), np.zeros(len(texts))
    values, tokens = Fitted(model, Examples(texts, labels, CausalLm(), 0)).on_views(rows, 1, 0)
    return ScoreTable(rows, labels, rows % 2 == 0, values, task="causal_lm", tokens=tokens)


def test_one_query_a_text_gives_its_tokens_and_the_models_own_loss():
    table = table_of(model := Bigrams(TEXTS[::2]))
    assert model.asked == len(TEXTS)
    losses = [-each[:, 0].mean() for each in model.predict_batch(TEXTS)]
    signal = CausalLm.signal(table.values, table.labels)
    assert loss_of_margin(signal[:, 0]) == pytest.approx(losses, rel=1e-6)
    assert table.tokens.lengths.tolist() == [len(text.split()) - 1 for text in TEXTS]


def test_a_table_is_stored_sliced_and_joined_by_record(tmp_path):
    write_table(tmp_path / "t.parquet", table_of(model := Bigrams(TEXTS[::2])))
    table, rows = read_table(tmp_path / "t.parquet"), np.array([7, 3, 3, 29])
    joined = Tokens.joined([table[rows].tokens, table[:2].tokens])
    expected = table_of(model, TEXTS[[*rows, 0, 1]])
    assert np.array_equal(joined.offsets, expected.tokens.offsets)
    assert np.array_equal(joined.values, expected.tokens.values)
    assert np.array_equal(table[rows].values, expected.values[:4])


def test_a_text_with_nothing_to_score_is_refused():
    with pytest.raises(AuditError, match="no token to score in 1 of the records"):
        table_of(Bigrams(), np.array(["1 2", "3"], object))
