"""The public Model."""

from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self, Unpack

import numpy as np
from numpy.typing import ArrayLike

from czsl import options as o
from czsl.api.arguments import takes
from czsl.api.calls import public_call
from czsl.api.keywords import EvaluateKeywords, LearnKeywords, MethodLike, PathLike, PredictKeywords, RegisterKeywords
from czsl.api.model_inputs import Candidates, Device, GivenImages, blaming_the_method, matrix_of
from czsl.api.predictions import Accuracies, Predictions, evaluated, predicted
from czsl.data import arrays
from czsl.errors import InputError
from czsl.execution.machines import choose_device
from czsl.fields import as_path, parse, truth
from czsl.ingest.tables import Hints
from czsl.methods.loader.method import Method
from czsl.overwriting import check_replaceable, checksum_of, write_for_user
from czsl.request import EvaluateRequest, LearnRequest, PredictRequest, RegisterRequest
from czsl.workflows.registering import register_model

if TYPE_CHECKING:
    from czsl.training.model import TrainedModel


class Model:
    """A trained model, which can classify images and learn further tasks. Get a model from `Run.model` or `czsl.load`.

    Attributes:
        registered_version: the number of the version that `register` last made of this model, or None.

    Example:
        >>> demo = czsl.load_dataset("demo")
        >>> model = czsl.train("demo", "eszsl").model
        >>> len(model.classes), len(model.tasks)
        (40, 5)
        >>> model.predict(demo.features[:3]).shape
        (3,)
        >>> model.scores(demo.features[:3]).shape
        (3, 40)
        >>> model.evaluate(demo.features[:3], ["synthetic 1"] * 3).images
        {'synthetic 1': 3}
        >>> model.save("model.pt")
    """

    def __init__(self, record: "TrainedModel", file: Path | None = None, device: Device = "auto") -> None:
        self.record = record
        self.registered_version: int | None = None
        self._device = device  # for the pretrained models that read photographs and class names
        self._file = file
        self._ancestor = checksum_of(file) if file else None  # of the file that it was last loaded from or saved to

    @property
    def classes(self) -> list[str]:
        """The names of the candidate classes, in the order of the columns of `scores`. Seen classes come first."""
        return list(self.record.class_names)

    @property
    def tasks(self) -> list[dict[str, Any]]:
        """A dict for each task that the model has learnt, with the task's `classes` and its number of `images`.

        Release 0.2 did not record the number of images.
        """
        return [{**task, "classes": list(task["classes"])} for task in self.record.tasks]

    @property
    def memory(self) -> int:
        """The size of the data that the model keeps, counted in feature vectors. Data for calibration counts too."""
        return self.record.memory

    @property
    def seen_offset(self) -> float:
        """The number that is subtracted from the scores of the classes that the model has learnt."""
        return self.record.offset

    @public_call()
    def predict(
        self, features: ArrayLike, attributes: arrays.Attributes | None = None, class_names: Sequence[str] | None = None
    ) -> np.ndarray:
        """Predicts the class of each image.

        Args:
            features: a matrix with a row for each image.
            attributes: candidate classes to use in place of the model's own, in any form that `Dataset.from_arrays`
                takes. A class counts as seen if the model has learnt a class of that name.
            class_names: the name of each row of `attributes`.

        Returns:
            An array with a class name for each image. If all class names are numbers, the array holds integers.
        """
        candidates = Candidates.of_arrays(self.record, attributes, class_names)
        names = candidates.names
        blocks = candidates.blocks_of_scores(self.record, self._matrix(features))
        best = np.concatenate([block.argmax(axis=1) for block in blocks])
        numbered = all(name.isdecimal() and str(int(name)) == name for name in names)
        return np.array([int(name) for name in names] if numbered else names)[best]

    @public_call()
    def scores(
        self, features: ArrayLike, attributes: arrays.Attributes | None = None, class_names: Sequence[str] | None = None
    ) -> np.ndarray:
        """Scores each image for each candidate class. A higher score means a likelier class.

        Args:
            features: a matrix with a row for each image.
            attributes: candidate classes to use in place of the model's own, as in `predict`.
            class_names: the name of each row of `attributes`.

        Returns:
            A matrix of shape (images, classes). The seen offset is already subtracted from the seen classes' scores.
        """
        candidates = Candidates.of_arrays(self.record, attributes, class_names)
        return np.vstack(list(candidates.blocks_of_scores(self.record, self._matrix(features))))

    @public_call()
    def evaluate(
        self,
        features: ArrayLike,
        labels: ArrayLike,
        attributes: arrays.Attributes | None = None,
        class_names: Sequence[str] | None = None,
    ) -> Accuracies:
        """Measures the model's accuracy on labelled images.

        Args:
            features: a matrix with a row for each image.
            labels: each image's class, as the class's name or as its position in `class_names`.
            attributes: candidate classes to use in place of the model's own, as in `predict`.
            class_names: the name of each row of `attributes`.

        Returns:
            The `Accuracies`: seen, unseen, harmonic and per class.
        """
        candidates = Candidates.of_arrays(self.record, attributes, class_names)
        return evaluated(self.record, self._labelled(features, labels, class_names), candidates, self._device)

    @public_call()
    def learn(
        self,
        features: ArrayLike,
        labels: ArrayLike,
        attributes: arrays.Attributes | None = None,
        class_names: Sequence[str] | None = None,
    ) -> Self:
        """Teaches the model one more task. If the teaching fails, the model stays as it was.

        Args:
            features: a matrix with a row for each image.
            labels: each image's class, as the class's name or as its position in `class_names`.
            attributes: the classes that the model does not know yet, in a form that `predict` takes. A class without
                images becomes an unseen candidate. If a text model described the model's classes, a new class needs
                only its name in `labels`.
            class_names: the name of each row of `attributes`.

        Returns:
            This model, which has been changed in place.

        Raises:
            InputError: if the method cannot learn a further task, or cannot take more images of a learnt class.

        Example:
            >>> demo = czsl.load_dataset("demo")
            >>> model = czsl.train("demo", "eszsl", classes=20).model
            >>> new_images = demo.features[demo.labels == 20]
            >>> model.learn(new_images, ["heron"] * len(new_images), {"heron": demo.attributes[20]})
            <Model: eszsl on demo (synthetic), 21 classes>
        """
        further = Candidates.of_arrays(self.record, attributes, class_names)
        self.record = self._taught(self._labelled(features, labels, class_names), further)
        return self

    @public_call()
    def extract(self, images: PathLike) -> np.ndarray:
        """Extracts features from photographs, with the pretrained model that extracted this model's training features.

        Args:
            images: a photograph, or a folder of photographs.

        Returns:
            A matrix with a row for each photograph that can be read, in the order of the paths.

        Example:
            >>> features = czsl.load("birds.pt").extract("photos")  # doctest: +SKIP
        """
        found = GivenImages.find(o.ModelInput(images=as_path(images, "images")), self.record.about, Hints())
        return found.extracted(self.record.about, self._device)[1]

    @takes(PredictRequest)
    @public_call()
    def predict_files(self, **options: Unpack[PredictKeywords]) -> Predictions:
        """Classifies a file of features, or a folder of photographs. The options may describe other candidate classes.

        Returns:
            The `Predictions`, with the likeliest classes of each image.

        Example:
            >>> import numpy as np
            >>> np.save("three.npy", czsl.load_dataset("demo").features[:3])
            >>> model = czsl.train("demo", "eszsl").model
            >>> len(model.predict_files(features="three.npy").classes)
            3
        """
        request = PredictRequest.of(options)
        asked = request.files
        hints = Hints(**request.table)
        force = request.overwrite.force
        if asked.to:
            check_replaceable(asked.to, "table of predictions", force, self._inputs(asked, hints))
        images, candidates = self._read(asked, hints, labelled=False)
        found = predicted(self.record, images, candidates, asked.top or (3 if asked.images else 1), self._device)
        if asked.to:
            write_for_user(asked.to, "table of predictions", found.to_csv().encode(), force)
        return found

    @takes(EvaluateRequest)
    @public_call()
    def evaluate_files(self, **options: Unpack[EvaluateKeywords]) -> Accuracies:
        """Measures the model's accuracy on a file of features, or on a folder of photographs for each class.

        Returns:
            The `Accuracies`, as from `evaluate`.

        Example:
            >>> import numpy as np
            >>> np.savez("labelled.npz", features=czsl.load_dataset("demo").features[:9], labels=["synthetic 1"] * 9)
            >>> model = czsl.train("demo", "eszsl").model
            >>> model.evaluate_files(features="labelled.npz").images
            {'synthetic 1': 9}
        """
        request = EvaluateRequest.of(options)
        images, candidates = self._read(request.files, Hints(**request.table), labelled=True)
        return evaluated(self.record, images, candidates, self._device)

    @takes(LearnRequest)
    @public_call()
    def learn_files(self, **options: Unpack[LearnKeywords]) -> Self:
        """Teaches the model one more task, from a file of features or a folder of photographs.

        Without features or photographs, the call only adds candidate classes to the model.

        Returns:
            This model, which has been changed in place.

        Example:
            >>> import numpy as np
            >>> np.savez("more.npz", features=czsl.load_dataset("demo").features[:9], labels=["synthetic 1"] * 9)
            >>> model = czsl.train("demo", "eszsl").model
            >>> len(model.learn_files(features="more.npz").tasks)
            6
        """
        request = LearnRequest.of(options)
        asked = request.files
        hints = Hints(**request.table)
        force = request.overwrite.force
        before = self._check_destination(asked.to, force, self._inputs(asked, hints)) if asked.to else None
        if asked.features or asked.images or not (asked.attributes or asked.classes):
            record = self._taught(*self._read(asked, hints, labelled=True))
        else:
            record = self._taught(None, self._candidates(asked, hints))
        if asked.to:
            record.save(asked.to, force, self._ancestor, expected=before)
            self._ancestor = checksum_of(asked.to)
        self.record = record
        return self

    @takes(RegisterRequest)
    @public_call()
    def register(self, name: str | None = None, **options: Unpack[RegisterKeywords]) -> str:
        """Puts the model into MLflow's registry, under the alias `trained`.

        By default, czsl leaves out the image features that the model keeps for replay or for calibration. A registered
        model cannot learn further tasks, so keep the model's own file if you want to teach the model later.

        Args:
            name: the model's name in the registry. The default joins the dataset and the method, as in `cub-gp-lda`.

        Returns:
            The model's URI in MLflow.

        Example:
            >>> czsl.train("demo", "eszsl").model.register("my-model")
            'models:/my-model@trained'
        """
        request = RegisterRequest.of(options)
        registered = register_model(self.record, name, request.output.out, request.tags.tag, request.sharing)
        self.registered_version = registered.version
        return registered.uri

    @public_call()
    def save(self, to: PathLike, *, force: bool = False) -> None:
        """Writes the model into a file, which `czsl.load` and `czsl predict` can open.

        Args:
            to: the file to write.
            force: whether to replace a protected file. A file that is not a model is protected. So is the file of a
                model that was taught further tasks, unless this model was last loaded from that file or saved to it.
        """
        path = as_path(to, "to")
        self.record.save(path, truth("force", force), self._ancestor)
        self._ancestor = checksum_of(path)

    def __repr__(self) -> str:
        recipe = self.record.recipe
        return f"<Model: {recipe.method.label} on {recipe.data.label}, {len(self.classes)} classes>"

    def _matrix(self, features: ArrayLike) -> np.ndarray:
        return matrix_of(features, self.record.about)

    def _labelled(self, features: ArrayLike, labels: ArrayLike, class_names: Sequence[str] | None) -> GivenImages:
        matrix = self._matrix(features)
        return GivenImages(range(len(matrix)), arrays.label_names(matrix, labels, class_names), matrix)

    def _inputs(self, asked: o.ModelInput, hints: Hints) -> list[Path | None]:
        return [self._file, asked.features, asked.labels, asked.images, asked.attributes, hints.class_names]

    def _check_destination(self, to: Path, force: bool, inputs: Sequence[Path | None]) -> str | None:
        """Refuses a file that a taught model must not go to. Returns the checksum that the file must keep till then."""
        from czsl.training.model_file import check_model_replaceable

        if not (self._file and to.exists() and self._file.exists() and to.samefile(self._file)):
            check_model_replaceable(to, force, inputs, self._ancestor)
            return checksum_of(to)
        if not force:
            raise InputError(
                f"{to} is the model that is being taught. Name another file, or give `--force` to replace it."
            )
        return self._ancestor

    def _candidates(self, asked: o.ModelInput, hints: Hints) -> Candidates:
        from_file = Candidates.of_file(self.record, asked.attributes, hints)
        return from_file.with_typed(asked.classes, self.record.about, self._device)

    def _read(self, asked: o.ModelInput, hints: Hints, labelled: bool) -> tuple[GivenImages, Candidates]:
        images = GivenImages.find(asked, self.record.about, hints, labelled)
        candidates = self._candidates(asked, hints)
        hints.check_all_used()
        return images, candidates

    def _taught(self, images: GivenImages | None, further: Candidates) -> "TrainedModel":
        from czsl.training import teaching

        record = teaching.with_candidates(self.record, further.names, further.rows, further.unnamed)
        if images is None:
            return record
        with blaming_the_method("learn these images, and is as it was"):
            teaching.check_teachable(record, images.labels)
            known = Candidates(record.class_names, record.attributes)
            named = known.with_names(images.labels, record.about, self._device)
            record = teaching.with_candidates(record, named.names, named.rows, False)
            images, matrix = images.extracted(record.about, self._device)
            return teaching.taught(record, matrix, images.labels)


def open_model(path: Path, method: MethodLike | None, harmless_edit: bool, device: str | None) -> Model:
    """Loads a saved model onto the device that `czsl train` would choose.

    Unless the user asks for a GPU, a model that was trained on a CPU stays there, so that its scores stay the same.
    """
    from czsl.training.model import TrainedModel

    asked = parse(o.DeviceOptions, "device", device or "auto")
    chosen = choose_device(asked)
    may_stay = asked == "auto" and chosen == "cuda"
    given = None if method is None else Method.of(method)
    record = TrainedModel.load(path, given, harmless_edit, device=None if may_stay else chosen)
    return Model(record, path, asked)
