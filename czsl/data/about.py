"""What czsl notes of a dataset that it makes: what the user said of it, and how to read new input in the same way."""

from collections.abc import Sequence
from dataclasses import dataclass


@dataclass(frozen=True)
class About:
    attribute_names: Sequence[str] = ()
    text_model: str | None = None  # that made the class descriptions, or some of their columns
    only_text: bool = False  # whether it made them all, so that it can describe a further class
    prompts: Sequence[str] = ()  # in which it read their names, if the user gave any
    features: str | None = None  # the file that the next three are about
    feature_names: Sequence[str] = ()
    extractor: str | None = None
    one_space: bool = False  # whether features and descriptions come from the two towers of one model
    roles: str | None = None  # given or drawn; None where czsl did not note it
    given_split: bool = False
    scale: str | None = None
    tests_seen: bool = True  # false in plain zero-shot learning, where no seen image is held out

    @property
    def protocol(self) -> dict[str, str | None]:
        """The options of the protocol that honour what the user gave."""
        setting = "dynamic" if self.roles == "given" else None
        chosen = {
            "setting": "offline" if self.roles and not self.tests_seen else setting,
            "split": "given" if self.given_split else None,
            "scale": self.scale,
        }
        return {name: value for name, value in chosen.items() if value}
