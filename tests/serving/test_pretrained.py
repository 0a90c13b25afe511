"""Fetching only a part of a published checkpoint."""

import hashlib
import threading
from dataclasses import replace

import flask
import huggingface_hub
import numpy as np
import pytest
from safetensors.numpy import load_file, save_file
from werkzeug.serving import make_server

from deepsift.serving import pretrained
from deepsift.serving.errors import ModelError

TENSORS = {"a.large": np.zeros(10**5, np.float32), "b.one": np.ones(3, np.float32), "b.two": np.eye(2, dtype="f")}
SOURCE = pretrained.Pretrained("owner/name", "", "", "b.")


@pytest.fixture
def hub(tmp_path, monkeypatch):
    save_file(TENSORS, tmp_path / "whole")
    app = flask.Flask(__name__)
    app.config.update(RANGES=True, SENT=[])

    @app.get("/")
    def serve():
        response = flask.send_file(tmp_path / "whole", conditional=app.config["RANGES"])
        app.config["SENT"].append(response.content_length)
        return response

    server = make_server("127.0.0.1", 0, app)
    threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
    monkeypatch.setattr(huggingface_hub, "hf_hub_url", lambda *_: f"http://127.0.0.1:{server.port}/")
    yield app.config
    server.shutdown()


def test_only_the_part_is_fetched_and_it_is_verified(hub, tmp_path, monkeypatch):
    with pytest.raises(ModelError, match="does not match the checksum"):
        pretrained._download_part(SOURCE, part := tmp_path / "part")
    assert sum(hub["SENT"]) < 1000
    assert {name: value.tolist() for name, value in load_file(part).items()} == {
        "b.one": [1, 1, 1],
        "b.two": [[1, 0], [0, 1]],
    }
    # A cached checkpoint gives the same bytes, without a request.
    hub["SENT"].clear()
    monkeypatch.setattr(huggingface_hub, "try_to_load_from_cache", lambda *_: str(tmp_path / "whole"))
    pretrained._download_part(replace(SOURCE, sha256=hashlib.sha256(part.read_bytes()).hexdigest()), tmp_path / "again")
    assert not hub["SENT"]


def test_a_server_without_ranges_is_named(hub, tmp_path):
    hub["RANGES"] = False
    with pytest.raises(ModelError, match=r"cannot fetch owner/name .*status 200 for a part"):
        pretrained._download_part(SOURCE, tmp_path / "part")
