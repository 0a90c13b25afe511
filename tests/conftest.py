import functools
import os

import pytest
from hypothesis import settings

# No Google library may look for credentials or for a metadata server.
os.environ |= {"NO_GCE_CHECK": "true", "OMP_NUM_THREADS": "1", "OPENBLAS_NUM_THREADS": "1", "SVT_LOG": "0"}
# A test may import these libraries before it imports deepsift.
os.environ |= {"ORT_DISABLE_TELEMETRY": "1", "HF_HUB_DISABLE_TELEMETRY": "1"}
os.environ["DEEPSIFT_LOOK_KEY"] = "tests"  # so that the random close looks are the same on every machine

settings.register_profile("seeded", derandomize=True, deadline=None, database=None, max_examples=60)
settings.load_profile("seeded")

pytest_plugins = ["tests.services", "tests.servers"]


@pytest.fixture(scope="session")
def scan():
    from deepsift.transforms import score_file

    return functools.partial(score_file, thorough=True)


@pytest.fixture(scope="session")
def talking_clip(tmp_path_factory):
    from tests import media

    sound = media.speech(3)
    return media.write(tmp_path_factory.mktemp("clips") / "talking.mp4", media.talking_face(sound), sound)
