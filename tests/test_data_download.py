"""Downloads, against a loopback server and a stand-in for Kaggle."""

import hashlib
import json
import sys
import threading
import zipfile
from functools import partial
from http.server import HTTPServer, SimpleHTTPRequestHandler
from pathlib import Path
from types import SimpleNamespace
from urllib.parse import urlsplit

import pooch
import pytest
import requests
from PIL import Image

from ferlib.data import download as module
from ferlib.data import open_faces
from ferlib.data.download import download

CONTENT = b"the published file"
SHA256 = hashlib.sha256(CONTENT).hexdigest()


@pytest.fixture
def host(tmp_path, monkeypatch):
    """A directory served on loopback. Every request, whatever its host, is answered from there."""
    directory = tmp_path / "host"
    directory.mkdir()
    server = HTTPServer(("127.0.0.1", 0), partial(SimpleHTTPRequestHandler, directory=directory))
    threading.Thread(target=server.serve_forever, args=(0.01,)).start()
    session = requests.Session()
    session.trust_env = False

    def get(url, **options):
        name = Path(urlsplit(url).path).name
        response = session.get(f"http://127.0.0.1:{server.server_port}/{name}", **options)
        response.url = "https://figshare.com/record"  # where the DOI leads
        return response

    monkeypatch.setattr(requests, "get", get)
    monkeypatch.setenv("FERLIB_CACHE", str(tmp_path / "cache"))
    yield directory
    server.shutdown()
    server.server_close()


@pytest.fixture(params=["fer2013", "ferplus"])
def single_file_download(request, host, monkeypatch):
    """The name of a one-file download, and that file on its host."""

    def dataset_download(handle, *, output_dir):
        Path(output_dir, "fer2013.csv").write_bytes((host / "fer2013.csv").read_bytes())
        return output_dir

    monkeypatch.setitem(
        sys.modules, "kagglehub", SimpleNamespace(dataset_download=dataset_download)
    )
    monkeypatch.setattr(module, f"{request.param.upper()}_SHA256", SHA256)
    return request.param, host / {"fer2013": "fer2013.csv", "ferplus": "fer2013new.csv"}[
        request.param
    ]


def test_a_file_is_fetched_once(single_file_download, tmp_path):
    name, published = single_file_download
    published.write_bytes(CONTENT)
    output_directory = download(name, tmp_path / "data")
    assert output_directory == tmp_path / "data/fer2013"
    assert {file.name: file.read_bytes() for file in output_directory.iterdir()} == {
        published.name: CONTENT
    }
    published.unlink()
    assert download(name, tmp_path / "data") == output_directory


@pytest.mark.parametrize("served", [None, b"an error page"])
def test_a_failed_download_leaves_nothing(single_file_download, tmp_path, served):
    name, published = single_file_download
    if served:
        published.write_bytes(served)
    with pytest.raises(OSError, match=f"Could not download {name}"):
        download(name, tmp_path / "data")
    assert not list((tmp_path / "data/fer2013").iterdir())


def test_a_users_own_file_is_not_overwritten(single_file_download, tmp_path):
    name, published = single_file_download
    published.write_bytes(CONTENT)
    own = download(name, tmp_path / "data") / published.name
    own.write_text("my corrections")
    with pytest.raises(OSError, match="differs from the published file"):
        download(name, tmp_path / "data")
    assert own.read_text() == "my corrections"


def test_london_resumes_after_a_bad_zip_and_opens(host, tmp_path):
    files = []
    for number, name in enumerate(module.LONDON_DIRECTORIES, 1):
        path = host / f"{name}.zip"
        with zipfile.ZipFile(path, "w") as archive:
            archive.writestr(f"{name}/001_{number:02}.tem", "")
            with archive.open(f"{name}/001_{number:02}.jpg", "w") as photo:
                Image.new("L", (48, 48)).save(photo, "JPEG")
        md5 = hashlib.md5(path.read_bytes()).hexdigest()
        url = f"http://127.0.0.1/{path.name}"
        files.append({"name": path.name, "computed_md5": md5, "download_url": url})
    (host / "m9.figshare.5047666.v5").write_text("")
    (host / "articles").write_text(json.dumps([{"id": 5047666}]))
    (host / "5").write_text(json.dumps({"files": files}))

    good = path.read_bytes()
    path.write_bytes(good + b"extra")
    with pytest.raises(OSError, match="MD5"):
        download("london", tmp_path)
    assert len(list((tmp_path / "london").iterdir())) == 9

    path.write_bytes(good)
    (host / "neutral_front.zip").unlink()
    faces = open_faces(download("london", tmp_path))
    assert (faces.name, len(faces), faces.left_out) == ("London Set", 10, ())


def test_an_unknown_name_lists_the_choices(tmp_path):
    with pytest.raises(ValueError, match="fer2013, ferplus, london"):
        download("kdef", tmp_path)


def test_the_checksums_are_those_of_the_real_files(real_data):
    assert pooch.file_hash(real_data / "fer2013/fer2013.csv") == module.FER2013_SHA256
    assert pooch.file_hash(real_data / "fer2013/fer2013new.csv") == module.FERPLUS_SHA256
