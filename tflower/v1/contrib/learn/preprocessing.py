"""From texts to rows of word numbers. The private attributes are TensorFlow's: programs and pickles hold them."""

import pickle
import re
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from typing import Any, Self

import numpy as np

from tflower.runtime.os.files import FilePath, read_bytes, write_atomically

__all__ = ["CategoricalVocabulary", "VocabularyProcessor", "tokenizer"]

_WORD = re.compile(r"[A-Z]{2,}(?![a-z])|[A-Z][a-z]+(?=[A-Z])|['\w\-]+")


def tokenizer(iterator: Iterable[str]) -> Iterator[list[str]]:
    return map(_WORD.findall, iterator)


class CategoricalVocabulary:
    """Numbers things from 1 as they first appear. Once it is frozen, a new thing is 0."""

    def __init__(self, unknown_token: Any = "<UNK>", support_reverse: bool = True) -> None:
        self._unknown_token, self._freeze = unknown_token, False
        self._freq: dict[Any, int] = Counter()
        self._number([])

    def _number(self, categories: Iterable[Any]) -> None:
        self._reverse_mapping = [self._unknown_token, *categories]
        self._mapping = {category: number for number, category in enumerate(self._reverse_mapping)}

    def __len__(self) -> int:
        return len(self._mapping)

    def freeze(self, freeze: bool = True) -> None:
        self._freeze = freeze

    def get(self, category: Any) -> int:
        if category not in self._mapping and not self._freeze:
            self._mapping[category] = len(self._mapping)
            self._reverse_mapping.append(category)
        return self._mapping.get(category, 0)

    def add(self, category: Any, count: int = 1) -> None:
        if self.get(category):
            self._freq[category] = self._freq.get(category, 0) + count

    def trim(self, min_frequency: int, max_frequency: int = -1) -> None:
        """Keep what was seen more often than the one and less often than the other, the most frequent first."""
        ordered = sorted(self._freq.items(), key=lambda item: (-item[1], isinstance(item[0], str), item[0]))
        self._freq = {key: count for key, count in ordered if count > min_frequency and not 0 < max_frequency <= count}
        self._number(self._freq)

    def reverse(self, class_id: int) -> Any:
        return self._reverse_mapping[class_id]


class VocabularyProcessor:
    def __init__(
        self,
        max_document_length: int,
        min_frequency: int = 0,
        vocabulary: CategoricalVocabulary | None = None,
        tokenizer_fn: Callable[[Iterable[Any]], Iterable[Any]] | None = None,
    ) -> None:
        self.max_document_length, self.min_frequency = max_document_length, min_frequency
        self.vocabulary_ = vocabulary or CategoricalVocabulary()
        self._tokenizer = tokenizer_fn or tokenizer

    def fit(self, raw_documents: Iterable[Any], unused_y: Any = None) -> Self:
        for words in self._tokenizer(raw_documents):
            for word in words:
                self.vocabulary_.add(word)
        if self.min_frequency > 0:
            self.vocabulary_.trim(self.min_frequency)
        self.vocabulary_.freeze()
        return self

    def transform(self, raw_documents: Iterable[Any]) -> Iterator[Any]:
        """For each text a row of int64, cut off or filled up with zeros."""
        for words in self._tokenizer(raw_documents):
            numbers = [self.vocabulary_.get(word) for word, _ in zip(words, range(self.max_document_length))]
            yield np.array(numbers + [0] * (self.max_document_length - len(numbers)), np.int64)

    def fit_transform(self, raw_documents: Iterable[Any], unused_y: Any = None) -> Iterator[Any]:
        return self.fit(raw_documents).transform(raw_documents)

    def reverse(self, documents: Iterable[Iterable[int]]) -> Iterator[str]:
        return (" ".join(map(self.vocabulary_.reverse, numbers)) for numbers in documents)

    def save(self, filename: FilePath) -> None:
        with write_atomically(filename) as file:
            pickle.dump(self, file)

    @classmethod
    def restore(cls, filename: FilePath) -> Any:
        """The file is a pickle, as TensorFlow's is, so it can run any code."""
        return pickle.loads(read_bytes(filename))
