"""The analyses of the ICGZSL paper, for `czsl train --diagnostics`.

`Diagnostics.observe` is called after each task and takes measurements. `Diagnostics.save` then draws three figures:
the distance d_GDB against the walk loss, a t-SNE of real and generated features, and the buffer's contents by class.
The measurements look at images of unseen classes. They use their own random numbers, and never change the run.
"""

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

SAMPLES = 64  # how many interpolated classes the walk loss is measured on
SHOWN_CLASSES = 5  # the t-SNE shows at most this many seen classes, and this many unseen classes
SHOWN_IMAGES = 30  # the t-SNE shows at most this many real images of each class


class Diagnostics:
    def __init__(self, recipe: Recipe) -> None:
        if not issubclass(recipe.method.load(), PrototypeGan) or not recipe.params["generator"]:
            raise InputError("`--diagnostics` looks at the generator of icgzsl or bd-cgzsl, and this run has none.")
        self.data = ""
        self.distances: list[dict[str, float]] = []
        self.buffer_counts: list[list[int]] = []

    def observe(self, run: TrainingLoop) -> None:
        assert isinstance(run.learner, PrototypeGan)
        self.run = run
        self.learner = run.learner
        schedule = run.stream.schedule
        self.data = f"{run.recipe.data.label}, {run.recipe.protocol.describe()}, on {run.stream.stage} images"
        task = run.evaluation.tasks_done - 1
        counts = self.learner.buffer.labels.bincount(minlength=int(schedule.seen[-1]))
        self.buffer_counts.append(counts.tolist())
        if task >= schedule.scored:
            return
        with reproducibly(run.recipe, run.device, "diagnostics", task), torch.no_grad():
            self.distances.append({"task": task + 1, "d_GDB": self._distance(task), "L_GRW": self._walk_loss(task)})
            if task == (schedule.scored - 1) // 2:  # the middle of the scored tasks
                self.sampled = self._sample(task)

    def save(self, folder: Path) -> None:
        with styled():
            for picture in self._pictures():
                picture.save(folder, ["svg", "pdf"])

    def _pictures(self) -> Iterator[Picture]:
        yield self._distance_picture()
        yield self._tsne_picture()
        yield self._buffer_picture()

    def _distance_picture(self) -> Picture:
        figure, (axes,) = panels(1)
        for point in self.distances:
            axes.scatter(point["L_GRW"], point["d_GDB"], color="C0")
            axes.annotate(f" {point['task']}", (point["L_GRW"], point["d_GDB"]))
        axes.set(xlabel="Walk loss L_GRW, less its minimum", ylabel="d_GDB (points)", title="After each task")
        return Picture("distance", "d_GDB against the walk loss.", figure, self.data)

    def _buffer_picture(self) -> Picture:
        figure, (axes,) = panels(1)
        counts = np.ma.masked_equal(self.buffer_counts, 0)
        classes = np.arange(counts.shape[1]) + 1
        tasks = np.arange(len(counts)) + 1
        image = axes.pcolormesh(classes, tasks, counts, vmin=0)
        figure.colorbar(image, label="Features in the buffer")
        axes.set(xlabel="Class, in order of arrival", ylabel="After task")
        axes.yaxis.get_major_locator().set_params(integer=True)
        return Picture("buffer", "Buffer counts by class.", figure, self.data)

    def _tensor(self, array: np.ndarray) -> Tensor:
        return torch.tensor(array, device=self.run.device)

    def _distance(self, task: int) -> float:
        """Returns d_GDB (Definition 4.1), in percentage points.

        It is the gap between the model's error on real images of unseen classes and its error on generated features.
        """
        stream = self.run.stream
        seen = stream.schedule.seen_classes(task)
        unseen = stream.schedule.unseen_classes(task)
        candidates = self._tensor(np.r_[seen, unseen])
        rows = stream.held_out.rows(unseen)
        attributes = self._tensor(stream.attributes)
        labels = self._tensor(stream.held_out.labels[rows])

        def error(features: Tensor) -> Tensor:
            scores = self.learner.scores(features, attributes[candidates])
            predicted = candidates[scores.argmax(dim=1)]
            return (predicted != labels).float().mean()

        real = self._tensor(stream.held_out.features[rows])
        generated = self.learner.generate(attributes[labels])
        gap = error(real) - error(generated)
        return 100 * float(gap.abs())

    def _walk_loss(self, task: int) -> float:
        """Returns the walk loss L_GRW minus its minimum.

        The minimum grows with the number of classes, so only the excess can be compared between tasks.
        """
        walk = getattr(self.learner.config, "walk", Walk(3, 0.7))
        seen_attributes = self.run.task(task).attributes
        interpolated_attributes = interpolate(seen_attributes, SAMPLES)
        centres = self.learner.generate(seen_attributes).double()
        points = self.learner.generate(interpolated_attributes).double()
        total_weight = sum(walk.gamma**step for step in range(walk.steps + 1))
        minimum = total_weight * np.log(len(seen_attributes)) + np.log(SAMPLES)
        return float(walk.to_uniform(centres, points)) - float(minimum)

    def _sample(self, task: int) -> tuple[int, np.ndarray, np.ndarray]:
        """Returns the task, the labels of a few real images, and the features for the t-SNE.

        The first half of the features is real. The second half is generated for the same labels.
        """
        stream = self.run.stream
        seen = np.r_[stream.schedule.seen_classes(task)][:SHOWN_CLASSES]
        unseen = np.r_[stream.schedule.unseen_classes(task)][:SHOWN_CLASSES]
        rows_by_class = [np.flatnonzero(stream.held_out.labels == label)[:SHOWN_IMAGES] for label in [*seen, *unseen]]
        rows = np.concatenate(rows_by_class)
        labels = stream.held_out.labels[rows]
        real = self._tensor(stream.held_out.features[rows])
        generated = self.learner.generate(self._tensor(stream.attributes[labels]))
        features = unit(torch.cat([real, generated]))
        return task, labels, features.cpu().numpy()

    def _tsne_picture(self) -> Picture:
        from sklearn.manifold import TSNE

        task, labels, features = self.sampled
        points = TSNE(perplexity=min(30, len(features) / 4), random_state=0).fit_transform(features)
        real_points, generated_points = np.split(points, 2)
        stream = self.run.stream
        figure, (axes,) = panels(1)
        handles = []
        names = []
        for number, label in enumerate(np.unique(labels)):
            real = real_points[labels == label]
            generated = generated_points[labels == label]
            colour = f"C{number}"
            dots = axes.scatter(real[:, 0], real[:, 1], s=12, color=colour)
            axes.scatter(generated[:, 0], generated[:, 1], s=14, color=colour, marker="x", linewidths=0.8)
            name = stream.class_names[label]
            if label >= stream.schedule.seen[task]:
                name += " (unseen)"
            handles.append(dots)
            names.append(name)
        axes.set(xticks=[], yticks=[], title=f"t-SNE after task {task + 1}: real (•) and generated (×)")
        legend_below(figure, handles, names, columns=2)
        return Picture("tsne", "t-SNE of real and generated features.", figure, self.data)
