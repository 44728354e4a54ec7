import io
import threading
import zipfile
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest

from czsl.data import fetch
from tests.builders import write_xlsa


@pytest.fixture
def archive(tmp_path, dataset):
    with zipfile.ZipFile(content := io.BytesIO(), "w") as file:
        for path in write_xlsa(tmp_path / "source", dataset).iterdir():
            file.write(path, f"xlsa17/data/SUN/{path.name}")
        file.writestr("xlsa17/data/SUN/../../../../escaped.txt", "")
    return content.getvalue()


@pytest.fixture
def mock(archive, tmp_path, monkeypatch):
    answers = {"/good": (200, archive), "/error": (500, b""), "/page": (200, b"<html>"), "/cut": (200, archive)}

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            status, body = answers[self.path]
            self.send_response(status)
            self.send_header("Content-Length", str(len(body)))
            self.end_headers()
            self.wfile.write(body[: len(body) // 2] if self.path == "/cut" else body)

    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield f"http://127.0.0.1:{server.server_port}"
        server.shutdown()


def test_absent_data_is_downloaded_once(work, mock, monkeypatch, dataset):
    monkeypatch.setenv("CZSL_DATA_URL", f"{mock}/good")
    assert work.call("data", "check", "sun", "--json").json["fingerprint"] == dataset.fingerprint
    monkeypatch.setenv("CZSL_DATA_URL", f"{mock}/error")
    assert "Downloading" not in work.call("data", "check", "SUN").err
    assert not list(work.folder.rglob("escaped.txt"))


@pytest.mark.parametrize("path", ["error", "page", "cut"])
def test_a_failed_download_installs_nothing_and_says_the_ways_forward(work, mock, path):
    assert "czsl data fetch xlsa17.zip" in work.call("data", "fetch", f"{mock}/{path}", code=1).err
    assert [path.name for path in fetch.cache_root().iterdir()] in ([], [".fetch.lock"])


def test_a_local_zip_never_replaces_a_dataset(work, archive):
    (work.folder / "x.zip").write_bytes(archive)
    assert "installed" in work.call("data", "fetch", "x.zip", "--data-root", "root").out
    assert "left as it is" in work.call("data", "fetch", "x.zip", "--data-root", "root").out


def test_a_zip_with_too_many_files_is_refused(work, archive, monkeypatch):
    (work.folder / "x.zip").write_bytes(archive)
    monkeypatch.setattr(fetch, "MAX_ARCHIVE_FILES", 2)
    assert "over 2 files" in work.call("data", "fetch", "x.zip", "--data-root", "other", code=2).err
