"""Refuses data on which a method that compares images with names directly would score at chance."""

from czsl.data.dataset import Dataset
from czsl.errors import InputError
from czsl.training.recipe import Recipe

HOW = (
    "`czsl data extract IMAGES --model google/siglip-base-patch16-224` makes such data, `czsl data import --one-space` "
    "takes your own, and `czsl data describe --text-model NAME` adds names to a dataset, for --attributes."
)


def check_one_space(recipe: Recipe, dataset: Dataset) -> None:
    if not recipe.config.needs_one_space:
        return
    needs = f"{recipe.method.label} needs images and classes that one model embedded, such as CLIP or SigLIP."
    widths, about = (dataset.features.shape[1], dataset.attributes.shape[1]), dataset.about
    if widths[0] != widths[1]:
        raise InputError(f"{needs} Here the features are {widths[0]} wide, and the descriptions {widths[1]}. {HOW}")
    if about.extractor and about.text_model and not about.one_space:
        raise InputError(
            f"{needs} Here {about.extractor} embedded the images, and {about.text_model} the classes. {HOW}"
        )
    if recipe.protocol.scale != "none":
        raise InputError(f"{needs} Scaling would take the features out of that space. Give --scale none.")
