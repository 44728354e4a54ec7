"""Downloads and installs the xlsa17 archive, which holds the benchmarks.

The archive is unpacked into a temporary folder under the data root, and every dataset in it is read once as a check.
Only then are the datasets moved into the data root, so a failed download installs nothing. A file lock lets only one
process install at a time.
"""

import os
import shutil
import tempfile
import zipfile
import zlib
from pathlib import Path, PurePosixPath

from czsl.data import xlsa
from czsl.errors import CzslError, InputError
from czsl.lazy import import_rich

OFFICIAL_URL = "https://datasets.d2.mpi-inf.mpg.de/xian/xlsa17.zip"
MAX_ARCHIVE_BYTES = 50 * 10**9  # packed or unpacked; the official archive is about 1 GB
MAX_ARCHIVE_FILES = 10_000

_WAYS_FORWARD = (
    "Nothing was installed. You can try again later; download xlsa17.zip elsewhere and run "
    "`czsl data fetch xlsa17.zip`; give a mirror with `czsl data fetch URL`; point `--data-root` or CZSL_DATA at a "
    "copy; or try czsl on `--dataset demo`."
)


def cache_root() -> Path:
    from platformdirs import user_cache_path

    return user_cache_path("czsl") / "data"


def fetch(source: str | None, root: Path) -> dict[str, bool]:
    """Installs the datasets of a zip file or a URL into `root`, and skips those that `root` already has.

    Returns a dict from each dataset's name to whether the dataset was new.
    """
    from czsl.locks import file_lock

    source = source or os.environ.get("CZSL_DATA_URL") or OFFICIAL_URL
    remote = source.lower().startswith(("http://", "https://"))
    if not remote and not Path(source).expanduser().is_file():
        raise InputError(f"'{source}' is neither a zip file nor an http(s) address.")
    root.mkdir(parents=True, exist_ok=True)
    with file_lock(root / ".fetch.lock"):
        for abandoned in root.glob(".fetch-*"):
            shutil.rmtree(abandoned)
        with tempfile.TemporaryDirectory(prefix=".fetch-", dir=root) as staging:
            archive = _download(source, Path(staging, "archive.zip")) if remote else Path(source).expanduser()
            try:
                folders = _unpack(archive, Path(staging, "unpacked"))
            except (zipfile.BadZipFile, zlib.error, EOFError, RuntimeError, InputError) as error:
                error_class = CzslError if remote else InputError
                cause = str(error).rstrip(".")
                raise error_class(f"That is not a usable xlsa17 archive: {cause}. {_WAYS_FORWARD}") from error
            new = {folder.name: not (root / folder.name).exists() for folder in folders}
            for folder in folders:
                if new[folder.name]:
                    folder.rename(root / folder.name)
    return new


def _download(url: str, path: Path) -> Path:
    import requests

    import_rich()
    from rich.console import Console
    from rich.progress import DownloadColumn, Progress

    address = requests.utils.urldefragauth(url).partition("?")[0]
    bar = Progress(*Progress.get_default_columns(), DownloadColumn(), console=Console(stderr=True))
    bar.console.print(f"Downloading {address}", markup=False, soft_wrap=True)
    try:
        with requests.get(url, stream=True, timeout=30) as response:
            if not response.ok:
                raise CzslError(f"{address} answered {response.status_code} {response.reason}. {_WAYS_FORWARD}")
            size = int(response.headers.get("Content-Length", 0))
            with bar, path.open("wb") as file:
                task = bar.add_task("xlsa17", total=size or None)
                for chunk in response.iter_content(2**20):
                    written = file.write(chunk)
                    bar.advance(task, written)
                    if max(size, file.tell()) > MAX_ARCHIVE_BYTES:
                        raise CzslError(f"{address} is over {MAX_ARCHIVE_BYTES // 10**9} GB. {_WAYS_FORWARD}")
    except requests.RequestException as error:
        raise CzslError(f"The download of {address} failed ({type(error).__name__}). {_WAYS_FORWARD}") from error
    return path


def _unpack(archive: Path, target: Path) -> list[Path]:
    """Unpacks the dataset folders, wherever they lie in the archive, and checks that each dataset can be read."""
    with zipfile.ZipFile(archive) as file:
        members = file.infolist()
        unpacked_bytes = sum(member.file_size for member in members)
        if len(members) > MAX_ARCHIVE_FILES or unpacked_bytes > MAX_ARCHIVE_BYTES:
            raise InputError(f"it holds over {MAX_ARCHIVE_FILES:,} files or {MAX_ARCHIVE_BYTES // 10**9} GB")
        paths = [PurePosixPath(member.filename.replace("\\", "/")) for member in members]
        parents = {path.parent for path in paths if path.name == "att_splits.mat" and path.parent.name.strip(".")}
        for member, path in zip(members, paths, strict=True):
            if path.parent in parents and path.suffix in (".mat", ".txt"):
                member.filename = f"{path.parent.name}/{path.name}"
                file.extract(member, target)
    if not parents:
        raise InputError("it has no folder with an att_splits.mat")
    folders = sorted(target.iterdir())
    for folder in folders:
        features, attributes = xlsa.choose_files(folder, features=None, attributes=None)
        xlsa.read_folder(folder, features, attributes)
    return folders
