import os
from itertools import product
from pathlib import Path

import pytest
from PIL import Image

from ferlib import heads
from ferlib.data import rendered_heads


@pytest.fixture(scope="session")
def real_data():
    """A folder that holds `fer2013/` and `london/`, named by FERLIB_REAL_DATA."""
    if not os.environ.get("FERLIB_REAL_DATA"):
        pytest.skip("set FERLIB_REAL_DATA to a folder that holds fer2013/ and london/")
    return Path(os.environ["FERLIB_REAL_DATA"])


@pytest.fixture(scope="session", autouse=True)
def own_cache(tmp_path_factory):
    """Keep the tests' data sets out of the user's cache."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("FERLIB_CACHE", str(tmp_path_factory.mktemp("cache")))
        yield


@pytest.fixture(scope="session")
def views(own_cache):
    """Four rendered people from three sides, as a frontaliser reads them."""
    return rendered_heads(4, (-90, 0, 45), 128, colour=True)


@pytest.fixture(scope="session")
def kdef(tmp_path_factory):
    """A folder of whole rendered photos under KDEF's file names: four people, three views."""
    root = tmp_path_factory.mktemp("kdef")
    for person, (view, yaw) in product(range(1, 5), {"HL": -45, "S": 0, "HR": 45}.items()):
        path = root / f"AF{person:02}" / f"AF{person:02}HA{view}.JPG"
        path.parent.mkdir(exist_ok=True)
        Image.fromarray(heads.render(person, "happiness", yaw=yaw, size=160).image).save(path)
    return root
