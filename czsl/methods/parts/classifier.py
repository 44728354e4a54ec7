"""Methods that classify by generating: they make features for each candidate class, and fit a classifier to them."""

from abc import abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from typing import TypeVar

import torch
from torch import Tensor, nn
from torch.nn.functional import cross_entropy

from czsl.fields import option
from czsl.methods.learner import Config, FittingLearner, Problem
from czsl.methods.parts.networks import MAX_WIDTH, adam, descend, mlp
from czsl.methods.parts.precision import Precision, forward
from czsl.methods.parts.tensors import in_chunks

MAX_PER_CLASS = 10_000


@dataclass(frozen=True)
class ClassifierConfig(Config):
    samples_per_class: int = option(
        200, "the number of examples of each class to which the classifier is fitted", low=1, high=MAX_PER_CLASS
    )
    classifier_hidden: int = option(
        0, "the width of the classifier's hidden layer; 0 gives a linear classifier", low=0, high=MAX_WIDTH
    )
    classifier_steps: int = option(300, "the number of training steps of the classifier", low=1, high=1_000_000)
    classifier_batch: int = option(
        512, "the number of examples in each training step of the classifier", low=2, high=65_536
    )
    classifier_lr: float = option(0.01, "the classifier's learning rate", above=0)
    classifier_decay: float = option(0.0, "the classifier's L2 decay", low=0)
    precision: Precision = option(
        "float32",
        "the number format of the networks' matrix products; bf16 is faster on a processor that supports bf16",
    )

    @property
    def transductive(self) -> bool:
        return True  # the classifier trains on what is generated from unseen attributes


K = TypeVar("K", bound=ClassifierConfig)


class GeneratingLearner(FittingLearner[K]):
    """A learner that fits its classifier when scores are requested, so any class with attributes can be a candidate."""

    def __init__(self, config: K, problem: Problem) -> None:
        super().__init__(config, problem)
        self.seen = torch.empty(0, problem.attributes, device=problem.device)  # the attributes of the seen classes

    @abstractmethod
    def generate(self, attributes: Tensor) -> Tensor:
        """Generates one feature vector for each row of `attributes`."""

    def examples(self, attributes: Tensor, seen_labels: Tensor) -> tuple[Tensor, Tensor]:
        """Returns the classifier's training inputs and their labels, which are row numbers of `attributes`.

        For each row of `attributes`, `seen_labels` holds the label of the class if it is seen, and otherwise −1.
        """
        labels = repeated_labels(len(attributes), self.config.samples_per_class, attributes.device)
        inputs = in_chunks(lambda chunk: self.embed(self.generate(attributes[chunk])), labels)
        return inputs, labels

    def embed(self, features: Tensor) -> Tensor:
        """Maps real features to the classifier's inputs."""
        return features

    def scaler(self, inputs: Tensor) -> Callable[[Tensor], Tensor]:
        """Returns a function that scales the classifier's inputs. A subclass may fit it to the training `inputs`."""
        return lambda rows: rows

    def run(self, network: nn.Module, inputs: Tensor) -> Tensor:
        return forward(network, inputs, self.config.precision)

    def scorer(self, attributes: Tensor) -> Callable[[Tensor], Tensor]:
        config = self.config
        seen_labels = torch.arange(len(attributes), device=attributes.device)
        seen_labels[len(self.seen) :] = -1
        inputs, labels = self.examples(attributes, seen_labels)
        scale = self.scaler(inputs)
        if config.classifier_hidden:
            classifier = mlp(inputs.shape[1], config.classifier_hidden, len(attributes))
        else:
            classifier = mlp(inputs.shape[1], len(attributes), init=nn.init.zeros_)
        classifier.to(inputs.device)
        optimiser = adam(classifier.parameters(), config.classifier_lr, config.classifier_decay)
        with torch.enable_grad():
            for _ in range(config.classifier_steps):
                rows = torch.randint(len(labels), (config.classifier_batch,), device=labels.device)
                logits = self.run(classifier, scale(inputs[rows]))
                descend(optimiser, cross_entropy(logits, labels[rows]))
        return lambda features: classifier(scale(self.embed(features)))


def repeated_labels(classes: int, each: int | Tensor, device: torch.device) -> Tensor:
    return torch.arange(classes, device=device).repeat_interleave(each)


def real_examples(labels: Tensor, seen_labels: Tensor, each: int) -> tuple[Tensor, Tensor]:
    """Chooses `each` stored examples for every candidate class that has any.

    A class with fewer than `each` examples repeats its examples in turn.

    Args:
        labels: the labels of the stored examples.
        seen_labels: the label of each candidate class, or −1 for an unseen class.
        each: the number of examples to choose for a class.

    Returns:
        The row numbers of the chosen examples, and the number of the candidate that each example belongs to.
    """
    order = labels.argsort(stable=True)
    # The examples of candidate c are order[starts[c] : stops[c]].
    starts = torch.searchsorted(labels[order], seen_labels, right=False)
    stops = torch.searchsorted(labels[order], seen_labels, right=True)
    has_examples = stops > starts
    candidates = has_examples.nonzero().squeeze(1).repeat_interleave(each)
    offsets = torch.arange(len(candidates), device=labels.device) % (stops - starts)[candidates]
    return order[starts[candidates] + offsets], candidates
