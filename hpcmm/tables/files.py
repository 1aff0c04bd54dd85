"""Finding data files, on the disk or by download."""

import hashlib
import re
from functools import partial
from os import PathLike
from pathlib import Path

from hpcmm.cache import in_cache_or_scratch
from hpcmm.errors import HpcmmError, InputError


def locate(
    file: str | PathLike[str],
    folder: str | Path,
    data_dir: str | PathLike[str] | None = None,
    url: str | None = None,
    sha256: str | None = None,
) -> Path:
    """The data file in `data_dir`, or else in `folder`, or else downloaded from `url` into the cache.

    In `data_dir` the file may have its relative path or its bare name. Any copy must match `sha256`.
    """
    file = Path(file).expanduser()
    if sha256 is not None and not re.fullmatch(r"[0-9a-f]{64}", sha256 := sha256.lower()):
        raise InputError(f"The sha256 of {file} is '{sha256}'. Give the 64 digits that `sha256sum` prints.")
    places = [Path(folder) / file]
    if data_dir is not None:
        places[:0] = [Path(data_dir) / file, Path(data_dir) / file.name]
    for path in places:
        if path.is_file():
            if sha256 is not None and _digest(path) != sha256:
                raise InputError(
                    f"{path} is not the file that the scenario names: its SHA-256 differs. "
                    "Restore the file, or change `sha256` if you mean to use this one."
                )
            return path
    if url is None:
        tried = " or ".join(map(str, dict.fromkeys(places)))
        raise InputError(f"There is no file {tried}. Correct its name, or give its folder with --data-dir.")
    if sha256 is None:
        raise InputError(f"{file} has a `url` but no `sha256`. Add it, so that the download can be checked.")
    return _download(file.name, url, sha256)


def _digest(path: Path) -> str:
    with path.open("rb") as stream:
        return hashlib.file_digest(stream, "sha256").hexdigest()


def _download(name: str, url: str, sha256: str) -> Path:
    import pooch

    if not url.startswith(("http://", "https://")):
        raise InputError(f"The url of {name} is '{url}'. Give one that starts with https://.")
    try:
        fetch = partial(pooch.retrieve, url, f"sha256:{sha256}", name)
        return Path(in_cache_or_scratch(f"data/{sha256}", fetch))
    except ValueError:
        raise InputError(f"{url} does not match the sha256 of {name}. Correct one of the two.") from None
    except OSError as error:
        raise HpcmmError(
            f"{name} could not be downloaded from {url} ({type(error).__name__}). "
            "Fetch it yourself and give its folder with --data-dir."
        ) from None
