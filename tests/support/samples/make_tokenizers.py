"""Writes tokenizers.npz with TensorFlow Text and sentencepiece. The tests read it and never run this."""

import io
from pathlib import Path

import numpy as np
import sentencepiece
from tensorflow_text.core.pybinds import pywrap_fast_bert_normalizer_model_builder as normalizers
from tensorflow_text.core.pybinds import pywrap_fast_wordpiece_tokenizer_model_builder as wordpieces

VOCABULARY = ["[UNK]", "un", "##aff", "##able", "play", "##ing", "##a", "a", "!", "#", "###", "中", "né"]
SENTENCES = ["hello world playing played under the fine tree", "unable to play the world"]

if __name__ == "__main__":
    pieces = io.BytesIO()
    sentencepiece.SentencePieceTrainer.train(
        sentence_iterator=iter(SENTENCES * 3), model_writer=pieces, vocab_size=26, normalization_rule_name="identity"
    )
    models = {
        "words": wordpieces.build_fast_wordpiece_model(VOCABULARY, 20, "##", "[UNK]", True, True),
        "sentences": wordpieces.build_fast_wordpiece_model(VOCABULARY, 20, "##", "[UNK]", False, False),
        "normalizer": normalizers.build_fast_bert_normalizer_model(False),
        "sentencepiece": pieces.getvalue(),
    }
    arrays = {name: np.frombuffer(model, np.uint8) for name, model in models.items()}
    np.savez_compressed(Path(__file__).with_name("tokenizers.npz"), **arrays)
