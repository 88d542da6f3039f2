"""Checkpoints from a mock Hub on loopback, where only a 404 means absent, and two rare forms of checkpoint."""

import hashlib
import json
import shutil
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest
import torch
import transformers
from helpers import LABELS, edit_json, started
from huggingface_hub import constants, hf_hub_download
from huggingface_hub.utils import _http
from safetensors.torch import load_file, save_model

import ner
from ner.messages import UserError
from ner.tagging.checkpoint import save_tagger

NAME = "someone/tagger"
COMMIT = "c" * 40
WORDS = [["Ada", "left", "Oslo", "today"]]
READ_BY_TRANSFORMERS = ("config.json", "model.safetensors", "tokenizer.json", "tokenizer_config.json")


class HubHandler(BaseHTTPRequestHandler):
    """Serves `server.folder` as one repository. `server.faults` maps a file, or "*", to a status or a way to fail."""

    def do_GET(self):
        filename = self.path.split("/", 5)[-1]
        fault = self.server.faults.get(filename, self.server.faults.get("*"))
        path = self.server.folder / filename
        if fault == "hang up":
            return
        if isinstance(fault, int):
            return self.answer(fault, {})
        if not path.is_file():
            return self.answer(404, {"X-Error-Code": "EntryNotFound", "X-Repo-Commit": COMMIT})
        content = path.read_bytes()
        etag = hashlib.sha256(content).hexdigest()
        self.answer(200, {"X-Repo-Commit": COMMIT, "ETag": f'"{etag}"', "Content-Length": len(content)})
        if self.command == "GET":
            self.wfile.write(content[:100] if fault == "drop" else content)

    do_HEAD = do_GET

    def answer(self, status, headers):
        self.send_response(status)
        for key, value in ({"Content-Length": 0} | headers).items():
            self.send_header(key, str(value))
        self.end_headers()

    def log_message(self, *arguments):
        pass


@pytest.fixture
def server(checkpoint, tmp_path, monkeypatch):
    """A Hub with one tagger of ours, whose ner.json asks for windows of 24, and an empty cache."""
    server = ThreadingHTTPServer(("127.0.0.1", 0), HubHandler)
    server.folder = tmp_path / "repository"
    server.faults = {}
    save_tagger(started(checkpoint(), LABELS, max_length=24), server.folder)
    endpoint = f"http://127.0.0.1:{server.server_port}"
    monkeypatch.setattr(constants, "ENDPOINT", endpoint)
    monkeypatch.setattr(constants, "HUGGINGFACE_CO_URL_TEMPLATE", endpoint + "/{repo_id}/resolve/{revision}/{filename}")
    monkeypatch.setattr(constants, "HF_HUB_CACHE", str(tmp_path / "cache"))
    monkeypatch.setattr(constants, "HF_HUB_OFFLINE", False)
    monkeypatch.setattr(constants, "HF_HUB_DISABLE_IMPLICIT_TOKEN", True)
    monkeypatch.setattr(_http.time, "sleep", lambda seconds: None)  # between the client's retries
    threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
    yield server
    server.shutdown()
    server.server_close()


@pytest.mark.parametrize(
    "filename, fault",
    [
        ("ner.json", 503),
        ("ner.json", 403),
        ("ner.json", "hang up"),
        ("config.json", 500),
        ("tokenizer_config.json", 502),
        ("model.safetensors", 429),
        ("model.safetensors", "drop"),
    ],
)
def test_a_failed_request_is_named_and_leaves_no_trace(server, cli, write, filename, fault):
    server.faults[filename] = fault
    said = cli("predict", "--ckpt", NAME, write("Ada"), status=2).err
    assert f"did not deliver its {filename}" in said and (isinstance(fault, str) or f"HTTP {fault}" in said)
    server.faults.clear()
    assert ner.load(NAME).pretrained.max_length == 24


@pytest.mark.parametrize("status", [401, 403, 404])
def test_an_unknown_or_private_model(server, status):
    server.faults["*"] = status
    with pytest.raises(UserError, match="no such model.*log in"):
        ner.load(NAME)


def test_a_bare_404_from_a_mirror_means_absent(server, checkpoint):
    server.folder = checkpoint("bert", LABELS)
    server.faults["ner.json"] = 404
    assert ner.load(NAME).tag(WORDS) == ner.load(server.folder).tag(WORDS)


@pytest.mark.parametrize("is_ours", [True, False])
def test_a_model_once_loaded_works_while_the_hub_is_down_and_offline(server, checkpoint, monkeypatch, is_ours):
    if not is_ours:
        server.folder = checkpoint("bert", LABELS)
    max_length = ner.load(NAME).pretrained.max_length
    assert max_length == (24 if is_ours else 66)
    server.faults["*"] = 503
    assert ner.load(NAME).pretrained.max_length == max_length
    monkeypatch.setattr(constants, "HF_HUB_OFFLINE", True)
    assert ner.load(NAME).pretrained.max_length == max_length


def cache_and_go_offline(monkeypatch, filenames):
    for filename in filenames:
        hf_hub_download(NAME, filename)
    monkeypatch.setattr(constants, "HF_HUB_OFFLINE", True)


def test_a_tagger_that_transformers_cached_works_offline(server, checkpoint, monkeypatch):
    server.folder = checkpoint("bert", LABELS)
    cache_and_go_offline(monkeypatch, READ_BY_TRANSFORMERS)
    assert ner.load(NAME).tag(WORDS) == ner.load(server.folder).tag(WORDS)


def test_our_tagger_is_never_loaded_without_its_settings(server, monkeypatch):
    cache_and_go_offline(monkeypatch, READ_BY_TRANSFORMERS)
    with pytest.raises(UserError, match="ner.json.*load it once with a network"):
        ner.load(NAME)


def test_weights_that_are_not_cached_are_not_said_to_be_absent(server, monkeypatch):
    cache_and_go_offline(monkeypatch, ["config.json", "ner.json", "tokenizer.json"])
    with pytest.raises(UserError, match="only the cache was searched"):
        ner.load(NAME)


def assert_same_encoder(folder, original):
    found, expected = (started(path, LABELS).model.encoder.state_dict() for path in (folder, original))
    torch.testing.assert_close(found, expected, atol=0, rtol=0)


@pytest.mark.parametrize("family", ["roberta", "modernbert"])
def test_tied_weights_that_safetensors_stored_once(checkpoint, tmp_path, family):
    folder = shutil.copytree(checkpoint(family), tmp_path / "copy")
    save_model(transformers.AutoModelForMaskedLM.from_pretrained(checkpoint(family)), folder / "model.safetensors")
    assert not any("word_embeddings" in name or "tok_emb" in name for name in load_file(folder / "model.safetensors"))
    assert_same_encoder(folder, checkpoint(family))


@pytest.mark.parametrize("missing", [{"model_type"}, {"model_type", "architectures"}])
def test_an_old_bert_config(checkpoint, tmp_path, missing):
    folder = shutil.copytree(checkpoint(), tmp_path / "copy")
    config = json.loads((folder / "config.json").read_text())
    (folder / "config.json").write_text(json.dumps({key: config[key] for key in config.keys() - missing}))
    assert_same_encoder(folder, checkpoint())
    save_tagger(started(folder, LABELS), tmp_path / "saved")
    assert transformers.AutoConfig.from_pretrained(tmp_path / "saved").model_type == "bert"


def test_a_nameless_roberta_is_not_taken_for_bert(checkpoint, tmp_path):
    folder = shutil.copytree(checkpoint("roberta"), tmp_path / "copy")
    edit_json(folder / "config.json", model_type=None, architectures=None, type_vocab_size=1)
    with pytest.raises(UserError, match="is not supported"):
        started(folder, LABELS)
