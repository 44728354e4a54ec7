"""What a search or an experiment will run.

A request becomes a plan without reading any data, so that `czsl launch` can check a command for another machine.
`with_data` then checks the plan against the data, and `with_methods` gives it the versions of the user's code.
"""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Self

from czsl.hpo.study_spec import StudySpec
from czsl.methods.loader.method import Method
from czsl.protocol.stream import Stage
from czsl.storage.experiment import Cell
from czsl.training.recipe import Recipe


@dataclass(frozen=True)
class Runs:
    """Several runs that each cost about what one recipe costs."""

    recipe: Recipe
    stage: Stage
    count: int
    cost: float = 1  # of each, in whole runs: less for a trial that may be pruned, and more with validation folds


@dataclass(frozen=True)
class Cost:
    cell: Cell
    runs: int
    seconds: float | None  # for all the runs, one at a time; None if a few batches cannot tell


class Plan(ABC):
    @property
    @abstractmethod
    def command(self) -> str:
        """Names what is asked of the recipes, so that an interrupted command is recognised when it resumes."""

    @property
    @abstractmethod
    def study_specs(self) -> Sequence[StudySpec]:
        """The searches."""

    @property
    def recipes(self) -> Sequence[Recipe]:
        """The runs that are scored apart from any search, as they are before tuning."""
        return []

    @property
    @abstractmethod
    def first_recipes(self) -> Sequence[Recipe]:
        """The recipes of the first repeat of each method on each dataset."""

    @property
    @abstractmethod
    def needs_predictions(self) -> bool:
        """Whether a metric of the user's own will read the runs' predictions."""

    @property
    def methods(self) -> list[Method]:
        return list(dict.fromkeys(recipe.method for recipe in self.first_recipes))

    @property
    def advice(self) -> list[str]:
        """What a dry run should say besides the cost."""
        return []

    @abstractmethod
    def with_data(self, root: Path | None) -> Self:
        """Reads each dataset, refuses whatever could not run on it, and returns the plan with its fingerprints."""

    @abstractmethod
    def with_methods(self, versions: Mapping[Method, Method]) -> Self:
        """Returns the plan with each method replaced by the version under which its results are stored."""

    @abstractmethod
    def runs_by_cell(self) -> list[tuple[Cell, list[Runs]]]:
        """Lists the runs that the plan would train."""
