"""Refuses data that a method cannot use, before anything is trained."""

from czsl.data.dataset import Dataset
from czsl.errors import InputError
from czsl.protocol.stream import build_stream, without_features
from czsl.training.recipe import Recipe

HOW = (
    "`czsl data extract IMAGES --model google/siglip-base-patch16-224` makes such data, `czsl data import --one-space` "
    "imports such data of your own, and `czsl data describe --text-model NAME` adds names to a dataset, for "
    "`--attributes`."
)


def check_data_fits(recipe: Recipe, dataset: Dataset) -> None:
    _check_one_space(recipe, dataset)
    limit = recipe.config.max_images
    if limit is None or len(dataset.labels) <= limit:
        return
    count = len(build_stream(without_features(dataset), recipe.protocol, "test").train.labels)
    if count > limit:
        raise InputError(
            f"{recipe.method.label} takes up to {limit:,} training images, and this run has {count:,}. "
            "Give `--shots N` or `--classes N`, or use another method."
        )


def _check_one_space(recipe: Recipe, dataset: Dataset) -> None:
    """A method that compares images with names directly would score at chance on other data."""
    if not recipe.config.needs_one_space:
        return
    needs = f"{recipe.method.label} needs images and classes that one model embedded, such as CLIP or SigLIP."
    width = dataset.features.shape[1]
    described = dataset.attributes.shape[1]
    if width != described:
        raise InputError(f"{needs} Here the features are {width} wide, and the descriptions {described}. {HOW}")
    about = dataset.about
    if about.extractor and about.text_model and not about.one_space:
        raise InputError(
            f"{needs} Here {about.extractor} embedded the images, and {about.text_model} the classes. {HOW}"
        )
    if recipe.protocol.scale != "none":
        raise InputError(f"{needs} Scaling would take the features out of that space. Give `--scale none`.")
