"""Scores of generated text against references."""

from lossmith.text._bleu import Bleu, bleu, sentence_bleu
from lossmith.text._bleurt import Bleurt, MeanBleurt, bleurt
from lossmith.text._chrf import Chrf, chrf, sentence_chrf
from lossmith.text._results import BleuScore, ChrfScore, RougeScore
from lossmith.text._rouge import Rouge, rouge, sentence_rouge

__all__ = [
    "Bleu",
    "BleuScore",
    "Bleurt",
    "Chrf",
    "ChrfScore",
    "MeanBleurt",
    "Rouge",
    "RougeScore",
    "bleu",
    "bleurt",
    "chrf",
    "rouge",
    "sentence_bleu",
    "sentence_chrf",
    "sentence_rouge",
]
