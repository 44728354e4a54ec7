"""The notes that czsl stores with a dataset that it creates.

The notes record what the user said about the data. They also record how the features and the class descriptions were
made, so that new input can be read in the same way.
"""

from collections.abc import Sequence
from dataclasses import dataclass


@dataclass(frozen=True)
class About:
    attribute_names: Sequence[str] = ()
    text_model: str | None = None  # the text model that made all or some columns of the class descriptions
    only_text: bool = False  # whether the text model made every column, so that it can describe a new class too
    prompts: Sequence[str] = ()  # the user's prompts, in which the text model read the class names
    features: str | None = None  # the feature file that the next four fields describe
    feature_names: Sequence[str] = ()
    extractor: str | None = None
    white_level: float | None = None  # the value that was white in the images with more than 8 bits, if any
    one_space: bool = False  # whether the features and the descriptions come from the two towers of one model
    roles: str | None = None  # whether the classes' roles were "given" or "drawn"; None if czsl did not record this
    given_split: bool = False
    scale: str | None = None
    tests_seen: bool = True  # false in plain zero-shot learning, where no image of a seen class is tested

    @property
    def protocol(self) -> dict[str, str | None]:
        """The protocol options that make a run use the roles, the split and the scale that the user gave."""
        options: dict[str, str | None] = {}
        if self.roles and not self.tests_seen:
            options["setting"] = "offline"
        elif self.roles == "given":
            options["setting"] = "dynamic"
        if self.given_split:
            options["split"] = "given"
        if self.scale:
            options["scale"] = self.scale
        return options
