import re
from collections import Counter
from itertools import pairwise

import numpy as np
import pytest

from fecli.preprocessing.text import tokenizer
from fecli.preprocessing.text.tokenizer import count_terms

TEXTS = ["The cat, the CAT!", "", "a cat sat", "Straße STRASSE ｃａｔ", "猫が好き cat", "x" * 40, " \n "]
NORMALIZED_TEXTS = ["the cat, the cat!", "", "a cat sat", "strasse strasse cat", "猫が好き cat", "x" * 40, " \n "]


def split_words(text):
    return re.findall(r"[a-z]+|\S", text)


def compute_gram_matrix(counters):
    return [[sum(count * right[key] for key, count in left.items()) for right in counters] for left in counters]


@pytest.mark.parametrize("chunk_length", [5, 1000])
def test_counts_match_a_regular_expression_tokenizer(monkeypatch, chunk_length):
    monkeypatch.setattr(tokenizer, "_CHUNK_LENGTH", chunk_length)
    counts = count_terms(TEXTS)
    terms = [Counter([*split_words(text), *pairwise(split_words(text)), (text,)]) for text in NORMALIZED_TEXTS]
    assert (counts.term_counts @ counts.term_counts.T).toarray().tolist() == compute_gram_matrix(terms)
    ngrams = [
        Counter(
            ngram
            for word in split_words(text)
            for ngram in {f"<{word}>"[i : i + n] for n in (3, 4) for i in range(len(word) + 3 - n)}
        )
        for text in NORMALIZED_TEXTS
    ]
    ngram_counts = counts.term_counts @ counts.term_ngrams
    assert (ngram_counts @ ngram_counts.T).toarray().tolist() == compute_gram_matrix(ngrams)


def test_word_hash_follows_the_formula_that_model_files_depend_on():
    bits = sum(ord(letter) * 0xD6E8FEB86659FD93**power for power, letter in enumerate("cat")) % 2**64
    for shift, multiplier in ((30, 0xBF58476D1CE4E5B9), (27, 0x94D049BB133111EB)):
        bits = (bits ^ bits >> shift) * multiplier % 2**64
    assert (bits ^ bits >> 31) >> 32 in count_terms(["a Cat"]).term_hashes


def test_texts_without_tokens_have_no_ngrams():
    counts = count_terms([""])
    assert len(counts.ngram_hashes) == 0
    assert np.array_equal(counts.term_counts.toarray(), [[1]])
