"""The analyses of the ICGZSL paper, made after each task. They look at unseen classes, and never change the run."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np
import torch
from torch import Tensor

from czsl.errors import InputError
from czsl.methods.parts.hallucination import interpolate
from czsl.methods.parts.prototype_gan import PrototypeGan
from czsl.methods.parts.tensors import unit
from czsl.methods.parts.walk import Walk
from czsl.report.figures.drawing import Picture, legend_below, panels, styled
from czsl.training.loop import TrainingLoop
from czsl.training.randomness import reproducibly
from czsl.training.recipe import Recipe

SAMPLES, SHOWN_CLASSES, SHOWN_IMAGES = 64, 5, 30


class Diagnostics:
    def __init__(self, recipe: Recipe) -> None:
        if not issubclass(recipe.method.load(), PrototypeGan) or not recipe.params["generator"]:
            raise InputError("--diagnostics looks at the generator of icgzsl or bd-cgzsl, and this run has none.")
        self.data = ""
        self.distances: list[dict[str, float]] = []
        self.buffer_counts: list[list[int]] = []

    def observe(self, run: TrainingLoop) -> None:
        assert isinstance(run.learner, PrototypeGan)
        self.run, self.learner, schedule = run, run.learner, run.stream.schedule
        self.data = f"{run.recipe.data.label}, {run.recipe.protocol.describe()}, on {run.stream.stage} images"
        task = run.evaluation.tasks_done - 1
        self.buffer_counts.append(self.learner.buffer.labels.bincount(minlength=int(schedule.seen[-1])).tolist())
        if task >= schedule.scored:
            return
        with reproducibly(run.recipe, run.device, "diagnostics", task), torch.no_grad():
            self.distances.append({"task": task + 1, "d_GDB": self._distance(task), "L_GRW": self._walk_loss(task)})
            if task == (schedule.scored - 1) // 2:
                self.sampled = self._sample(task)

    def save(self, folder: Path) -> None:
        with styled():
            for picture in self._pictures():
                picture.save(folder, ["svg", "pdf"])

    def _pictures(self) -> Iterator[Picture]:
        figure, (axes,) = panels(1)
        for point in self.distances:
            axes.scatter(point["L_GRW"], point["d_GDB"], color="C0")
            axes.annotate(f" {point['task']}", (point["L_GRW"], point["d_GDB"]))
        axes.set(xlabel="Walk loss L_GRW, less its minimum", ylabel="d_GDB (points)", title="After each task")
        yield Picture("distance", "d_GDB against the walk loss.", figure, self.data)
        yield self._embedding()
        figure, (axes,) = panels(1)
        counts = np.ma.masked_equal(self.buffer_counts, 0)
        image = axes.pcolormesh(np.arange(counts.shape[1]) + 1, np.arange(len(counts)) + 1, counts, vmin=0)
        figure.colorbar(image, label="Features in the buffer")
        axes.set(xlabel="Class, in order of arrival", ylabel="After task")
        axes.yaxis.get_major_locator().set_params(integer=True)
        yield Picture("buffer", "Buffer counts by class.", figure, self.data)

    def _tensor(self, array: np.ndarray) -> Tensor:
        return torch.tensor(array, device=self.run.device)

    def _distance(self, task: int) -> float:
        """Definition 4.1: the model's error on real images of unseen classes, against that on generated ones."""
        stream, schedule = self.run.stream, self.run.stream.schedule
        seen, unseen = schedule.seen_classes(task), schedule.unseen_classes(task)
        candidates, rows = self._tensor(np.r_[seen, unseen]), stream.held_out.rows(unseen)
        attributes, labels = self._tensor(stream.attributes), self._tensor(stream.held_out.labels[rows])
        errors = [
            (candidates[self.learner.scores(features, attributes[candidates]).argmax(dim=1)] != labels).float().mean()
            for features in (self._tensor(stream.held_out.features[rows]), self.learner.generate(attributes[labels]))
        ]
        return 100 * float((errors[0] - errors[1]).abs())

    def _walk_loss(self, task: int) -> float:
        """The walk's loss above its minimum.

        That minimum grows with the classes, so only the excess compares across tasks.
        """
        config, seen = self.learner.config, self.run.task(task).attributes
        walk = getattr(config, "walk", Walk(3, 0.7))
        centres, points = (self.learner.generate(rows).double() for rows in (seen, interpolate(seen, SAMPLES)))
        least = sum(walk.gamma**r for r in range(walk.steps + 1)) * np.log(len(seen)) + np.log(SAMPLES)
        return float(walk.to_uniform(centres, points)) - float(least)

    def _sample(self, task: int) -> tuple[int, np.ndarray, np.ndarray]:
        stream, schedule = self.run.stream, self.run.stream.schedule
        classes = [
            *np.r_[schedule.seen_classes(task)][:SHOWN_CLASSES],
            *np.r_[schedule.unseen_classes(task)][:SHOWN_CLASSES],
        ]
        rows = np.concatenate([np.flatnonzero(stream.held_out.labels == label)[:SHOWN_IMAGES] for label in classes])
        labels = stream.held_out.labels[rows]
        both = [
            self._tensor(stream.held_out.features[rows]),
            self.learner.generate(self._tensor(stream.attributes[labels])),
        ]
        return task, labels, unit(torch.cat(both)).cpu().numpy()

    def _embedding(self) -> Picture:
        from sklearn.manifold import TSNE

        task, labels, features = self.sampled
        points = TSNE(perplexity=min(30, len(features) / 4), random_state=0).fit_transform(features)
        (figure, (axes,)), stream, handles, names = panels(1), self.run.stream, [], []
        for number, label in enumerate(np.unique(labels)):
            real, generated = (half[labels == label].T for half in np.split(points, 2))
            handles.append(axes.scatter(*real, s=12, color=f"C{number}"))
            axes.scatter(*generated, s=14, color=f"C{number}", marker="x", linewidths=0.8)
            names.append(stream.class_names[label] + (" (unseen)" if label >= stream.schedule.seen[task] else ""))
        axes.set(xticks=[], yticks=[], title=f"t-SNE after task {task + 1}: real (•) and generated (×)")
        legend_below(figure, handles, names, columns=2)
        return Picture("tsne", "t-SNE of real and generated features.", figure, self.data)
