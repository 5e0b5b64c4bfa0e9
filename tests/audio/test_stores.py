"""URLs, against an S3 server on loopback. No test reaches another host."""

import logging
import shutil
import threading

import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from hypothesis import given
from hypothesis import strategies as st

import gpuprof
from gpuprof.audio.storage import remote
from gpuprof.audio.storage.urls import without_secrets
from gpuprof.corpus.sheets.sheet import hide_secrets
from tests.clips import write_clips

SECRET = "dummy/Secret+key"


class Store:
    """A WSGI application that records requests, and fails the next few for audio if asked to."""

    def __init__(self, application):
        self.application, self.paths, self.failures = application, [], 0

    def __call__(self, environment, respond):
        self.paths.append(environment["PATH_INFO"])
        if self.failures and environment["REQUEST_METHOD"] == "GET":
            self.failures -= 1
            respond("418 Not now", [("Content-Length", "0")])
            return [b""]
        return self.application(environment, respond)


@pytest.fixture(scope="module")
def local(tmp_path_factory):
    root = tmp_path_factory.mktemp("corpus")
    clips = sorted(write_clips(root / "clips", 3).iterdir())
    for kind in ("zip", "tar"):
        shutil.make_archive(root / "shard", kind, root / "clips")
    pq.write_table(pa.table({"audio": [c.read_bytes() for c in clips]}), root / "shard.parquet")
    paths = ["../clips/00.wav", "s3://corpus/clips/01.wav", "./../clips/02.wav"]
    (root / "lists").mkdir()
    pd.DataFrame({"path": paths}).to_csv(root / "lists" / "own.csv.gz", index=False)
    strays = ["s3://other/00.wav", "../../other/00.wav", str(clips[0]), clips[0].as_uri()]
    pd.DataFrame({"path": strays}).to_csv(root / "lists" / "strays.csv", index=False)
    return root


@pytest.fixture(scope="module")
def store(local):
    pytest.importorskip("s3fs")
    server = pytest.importorskip("moto.server")
    from werkzeug.serving import make_server

    logging.getLogger("werkzeug").setLevel(logging.ERROR)
    application = Store(server.DomainDispatcherApplication(server.create_backend_app))
    listener = make_server("127.0.0.1", 0, application, threaded=True)
    threading.Thread(target=listener.serve_forever, daemon=True).start()
    environment = {
        "AWS_ENDPOINT_URL": f"http://127.0.0.1:{listener.server_port}",
        "AWS_ACCESS_KEY_ID": "dummy",
        "AWS_SECRET_ACCESS_KEY": SECRET,
        "AWS_EC2_METADATA_DISABLED": "true",
        "AWS_DEFAULT_REGION": "us-east-1",
        "no_proxy": "127.0.0.1",
    }
    with pytest.MonkeyPatch.context() as patch:
        for name, value in environment.items():
            patch.setenv(name, value)
        client = remote._client("s3")
        for bucket, folder in (("corpus", local), ("other", local / "clips")):
            client.mkdir(bucket)
            client.put(f"{folder}/", f"{bucket}/", recursive=True)
        yield application
    listener.shutdown()


def extract(inputs, output=None, **settings):
    return gpuprof.extract(inputs, output, features="formants", device="cpu", **settings)


@pytest.mark.parametrize(
    "name", ["clips", "clips/*.wav", "lists/own.csv.gz", "shard.zip", "shard.tar", "shard.parquet"]
)
def test_a_store_gives_the_values_of_the_same_files_on_disk(store, local, name):
    wanted = extract((local / "clips").as_uri()).iloc[:, 2:]
    found = extract(f"s3://corpus/{name}").sort_values("duration", ignore_index=True)
    pd.testing.assert_frame_equal(found.iloc[:, 2:], wanted)


def test_a_manifest_reaches_outside_its_store_only_if_allowed(store, local, tmp_path):
    store.paths.clear()
    for _ in range(2):  # Nor does the check of a finished output ask about them.
        assert extract("s3://corpus/lists/strays.csv", tmp_path / "a.parquet") == {"unsupported": 4}
    found = extract(local / "lists" / "strays.csv")
    assert found.status.tolist() == ["unsupported", "missing", "ok", "ok"]
    assert "allow_urls=true" in found.detail[0]
    assert not any("other" in path for path in store.paths)
    assert set(extract("s3://corpus/lists/strays.csv", allow_urls=True).status) == {"ok"}


def test_a_failure_that_passes_is_tried_again_and_one_that_lasts_is_a_row(store, monkeypatch):
    monkeypatch.setattr(remote, "PAUSES", (0, 0, 0))
    store.failures = 3
    assert extract("s3://corpus/clips/00.wav").status.tolist() == ["ok"]
    store.failures = 4
    assert "keeps failing" in extract("s3://corpus/clips/00.wav").detail[0]
    found = extract(["s3://corpus/clips/00.wav", "s3://corpus/clips/lost.wav"])
    assert found.status.tolist() == ["ok", "missing"]


def test_a_finished_output_stands_until_an_object_changes(store, local, tmp_path, caplog):
    client, output = remote._client("s3"), tmp_path / "a.parquet"
    for number, is_new in ((0, True), (0, False), (1, True)):
        client.put(str(local / "clips" / f"0{number}.wav"), "corpus/changing/a.wav")
        caplog.clear()
        with caplog.at_level(logging.INFO, "gpuprof"):
            extract("s3://corpus/changing", output)
        assert ("up to date" not in caplog.text) == is_new


def test_a_credential_reaches_no_row_message_or_request(store, tmp_path, caplog):
    urls = [f"s3://dummy:{SECRET}@corpus/clips/00.wav", f"s3://corpus/a.wav?X-Amz-Token={SECRET}"]
    pd.DataFrame({"path": urls, "source": urls}).to_csv(tmp_path / "list.csv", index=False)
    store.paths.clear()
    for allowed in (True, False):
        found = extract(tmp_path / "list.csv", allow_urls=allowed, keep="all")
        assert set(found.status) == {"unsupported"}
        assert "Secret" not in found.to_csv() + caplog.text
    for options in ({"inputs": urls[0]}, {"inputs": tmp_path / "list.csv", "labels": urls[0]}):
        with pytest.raises(gpuprof.UsageError, match="holds a credential") as raised:
            extract(**options)
        assert "Secret" not in str(raised.value)
    assert store.paths == []


@given(st.text("aZ9/+:=_-", min_size=1))
def test_any_password_is_hidden_alike_in_text_and_in_a_table(password):
    url = f"gs://user:p{password}@bucket/a.wav"
    assert (
        without_secrets(url) == hide_secrets(pa.array([url]))[0].as_py() == "gs://***@bucket/a.wav"
    )


def test_addresses_without_a_secret_are_left_alone():
    urls = ["hf://datasets/a/b@main/c.wav", "https://host:80/a@b", "https://host/watch?v=abc"]
    assert hide_secrets(pa.array(urls)).to_pylist() == urls
