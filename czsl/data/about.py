"""What czsl notes of a dataset that it makes, so that a model trained on it can read new input in the same way."""

from collections.abc import Sequence
from dataclasses import dataclass


@dataclass(frozen=True)
class About:
    attribute_names: Sequence[str] = ()
    text_model: str | None = None  # that made the class descriptions, or some of their columns
    only_text: bool = False  # whether it made them all, so that it can describe a further class
    features: str | None = None  # the file that the next two are about
    feature_names: Sequence[str] = ()
    extractor: str | None = None
