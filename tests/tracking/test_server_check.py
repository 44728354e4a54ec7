"""`czsl doctor` with a local server that, like MLflow's own, shows /health to everyone and guards everything else."""

import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest

import czsl
from czsl.tracking.server_check import fault_of, status_of

STATUS_BY_LOGIN = {"Bearer right": 200, "Basic bWU6cmlnaHQ=": 200, "Bearer guest": 403, "Bearer crashes": 500}


class Guarded(BaseHTTPRequestHandler):
    def do_POST(self):
        self.rfile.read(int(self.headers.get("Content-Length", 0)))
        status = STATUS_BY_LOGIN.get(self.headers.get("Authorization"), 401)
        self.send_response(200 if self.path == "/health" else status)
        self.end_headers()

    do_GET = do_POST

    def log_message(self, *arguments):
        pass


@pytest.fixture
def uri():
    with HTTPServer(("127.0.0.1", 0), Guarded) as server:
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        yield f"http://127.0.0.1:{server.server_port}"
        server.shutdown()


def test_the_doctor_reports_a_server_that_wants_a_login(uri, monkeypatch, tmp_path):
    monkeypatch.setenv("MLFLOW_TRACKING_URI", uri)
    problems = czsl.doctor(device="cpu", out=tmp_path).problems
    assert any("(401). Set MLFLOW_TRACKING_TOKEN" in problem for problem in problems)


@pytest.mark.parametrize(("token", "said"), [("wrong", "(401)"), ("guest", "(403)"), ("crashes", "error 500")])
def test_a_refusal_is_a_fault(uri, monkeypatch, token, said):
    monkeypatch.setenv("MLFLOW_TRACKING_TOKEN", token)
    assert said in fault_of(status_of(uri))


@pytest.mark.parametrize("login", [{"TOKEN": "right"}, {"USERNAME": "me", "PASSWORD": "right"}])
def test_a_right_login_is_sent_and_passes(uri, monkeypatch, login):
    for name, value in login.items():
        monkeypatch.setenv(f"MLFLOW_TRACKING_{name}", value)
    assert fault_of(status_of(uri)) is None
