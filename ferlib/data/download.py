"""Download the redistributable data sets. A file is installed only if its checksum matches."""

import shutil
import zipfile
from pathlib import Path
from tempfile import TemporaryDirectory

import pooch

from ferlib.data.layouts import LONDON_YAWS
from ferlib.data.votes import VOTES_FILE
from ferlib.files import write_atomically

FER2013_KAGGLE = "deadskull7/fer2013"
FER2013_SHA256 = "3b8d9617d1017f34733c8f2474d7784c563ce86c40a86ac12c2d37cc968f871b"
FERPLUS_URL = f"https://raw.githubusercontent.com/microsoft/FERPlus/master/{VOTES_FILE}"
FERPLUS_SHA256 = "9206e20d62f56475939f516847d61753e4860caeac9718b560129541b776fc2c"
LONDON_DOI = "doi:10.6084/m9.figshare.5047666.v5/"  # figshare supplies each zip's checksum
LONDON_DIRECTORIES = [f"{label}_{view}" for label in ("neutral", "smiling") for view in LONDON_YAWS]


def download(name: str, folder: str | Path = "data") -> Path:
    """Download "fer2013", "ferplus" or "london" under `folder`; return the path to open.

    Existing files are neither downloaded again nor overwritten.
    """
    if name not in DOWNLOADERS:
        raise ValueError(f"Unknown download {name!r}. Choose from {', '.join(DOWNLOADERS)}.")
    directory = Path(folder).expanduser() / ("london" if name == "london" else "fer2013")
    try:
        DOWNLOADERS[name](directory)
    except Exception as error:  # the hosts' libraries each raise their own exception types
        raise OSError(f"Could not download {name}: {error}") from error
    return directory


def _download_fer2013(directory: Path) -> None:
    import kagglehub

    target = directory / "fer2013.csv"
    if _is_downloaded(target, FER2013_SHA256):
        return
    with _make_staging_directory(directory) as staging:
        fetched = Path(kagglehub.dataset_download(FER2013_KAGGLE, output_dir=staging)) / target.name
        if pooch.file_hash(str(fetched)) != FER2013_SHA256:
            raise ValueError(f"the {target.name} download has the wrong checksum.")
        with write_atomically(target) as temporary:  # copy: Kaggle notebooks mount it read-only
            shutil.copyfile(fetched, temporary)


def _download_ferplus(directory: Path) -> None:
    if not _is_downloaded(directory / VOTES_FILE, FERPLUS_SHA256):
        pooch.retrieve(
            FERPLUS_URL, f"sha256:{FERPLUS_SHA256}", VOTES_FILE, directory, progressbar=True
        )


def _download_london(directory: Path) -> None:
    missing = [name for name in LONDON_DIRECTORIES if not (directory / name).exists()]
    if not missing:
        return
    with _make_staging_directory(directory) as staging:
        record = pooch.create(staging, LONDON_DOI)
        record.load_registry_from_doi()
        for name in missing:
            with zipfile.ZipFile(record.fetch(f"{name}.zip", progressbar=True)) as archive:
                archive.extractall(Path(staging, name))
            Path(staging, name).rename(directory / name)  # so a directory that exists is complete


def _is_downloaded(path: Path, sha256: str) -> bool:
    if path.exists() and pooch.file_hash(str(path)) != sha256:
        raise FileExistsError(f"{path} differs from the published file. Move it away and retry.")
    return path.exists()


def _make_staging_directory(directory: Path) -> TemporaryDirectory[str]:
    directory.mkdir(parents=True, exist_ok=True)
    return TemporaryDirectory(prefix=".download-", dir=directory)


DOWNLOADERS = {
    "fer2013": _download_fer2013,
    "ferplus": _download_ferplus,
    "london": _download_london,
}
