"""Tells the user's own code from that of Python, czsl and installed packages, and finds the packages' versions."""

import functools
import sys
import sysconfig
from importlib import metadata, util
from pathlib import Path
from types import ModuleType

STANDARD_LIBRARY = sysconfig.get_path("stdlib")
RECORDED_WITH_EVERY_RUN = ("torch", "numpy")


def is_library(file: str) -> bool:
    return file.startswith(_library_folders()) or "/site-packages/" in file or "/dist-packages/" in file


def users_modules() -> dict[str, ModuleType]:
    """Returns the user's own top-level modules that this process has imported, except `__main__`."""
    top_level = {name: module for name, module in sys.modules.copy().items() if "." not in name and name != "__main__"}
    return {name: module for name, module in top_level.items() if _is_users(module)}


@functools.cache
def installed_version(module: str) -> str:
    """Returns the version of the packages that provide a top-level module, without a build such as +cpu."""
    packages = [module] if module in RECORDED_WITH_EVERY_RUN else _providers().get(module, [])
    return " ".join(sorted({metadata.version(package).partition("+")[0] for package in packages}))


def library_versions() -> dict[str, str]:
    return {name: installed_version(name) for name in RECORDED_WITH_EVERY_RUN}


def other_libraries(versions: dict[str, str]) -> str:
    """Names the library versions of a stored result that differ from the installed ones, as in `torch 2.8.0`."""
    differing = []
    for name, installed in library_versions().items():
        stored = versions.get(name, installed).partition("+")[0]
        if stored != installed:
            differing.append(f"{name} {stored}")
    return " and ".join(differing)


_providers = functools.cache(metadata.packages_distributions)


@functools.cache
def _library_folders() -> tuple[str, ...]:
    """Returns the folders of Python, czsl and the libraries.

    On a cluster, libraries are often outside site-packages. So the folders that hold torch and NumPy also count.
    """
    folders = [Path(STANDARD_LIBRARY), Path(__file__).parent]
    for name in RECORDED_WITH_EVERY_RUN:
        spec = util.find_spec(name)
        if spec and spec.origin:
            folders.append(Path(spec.origin).parents[1])
    archive = Path(STANDARD_LIBRARY).with_name(f"python{sys.version_info.major}{sys.version_info.minor}.zip")
    prefixes = [f"{folder}/" for folder in folders]
    return ("<frozen ", str(archive), *prefixes)


def _is_users(module: object) -> bool:
    try:
        spec = object.__getattribute__(module, "__spec__")  # any other way would load a module that is imported lazily
    except AttributeError:
        return False
    if not spec:
        return False
    place = spec.origin
    if not place:  # a namespace package has folders, and no file
        place = next(iter(spec.submodule_search_locations or ()), "")
    return place.startswith("/") and not is_library(place)
