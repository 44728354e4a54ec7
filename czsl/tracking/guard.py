"""MLflow's server behind a token, since every user of a machine can reach its loopback."""

import hmac
import os
from urllib.parse import urlsplit

from mlflow.server.fastapi_app import app as mlflow_app
from starlette.requests import HTTPConnection
from starlette.responses import HTMLResponse, PlainTextResponse, Response
from starlette.types import Receive, Scope, Send

from czsl.tracking.ui import TOKEN_VARIABLE

# MLflow opens on its pages for language models, beside a panel that pushes a run's description off the screen.
_ENTRANCE = """<!doctype html><script>
localStorage.setItem("mlflow.workflowType_v1", '"machine_learning"');
localStorage.setItem("mlflow.assistant.fab.autoOpenedOnFirstLoad_v1", "true");
location.replace("./" + location.hash);
</script>"""


class Guard:
    """A browser brings the token once, in the link, and then in a cookie. MLflow's client sends it in a header."""

    def __init__(self, token: str) -> None:
        self.token = token

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        response = None if scope["type"] == "lifespan" else self._answer(HTTPConnection(scope))
        await (response or mlflow_app)(scope, receive, send)

    def _answer(self, request: HTTPConnection) -> Response | None:
        cookie = f"czsl-token-{request.scope['server'][1]}"  # a cookie does not tell ports apart
        if self._is_token(request.query_params.get("token")):
            response = HTMLResponse(_ENTRANCE)
            response.set_cookie(cookie, self.token, httponly=True, samesite="lax")
            return response
        if self._is_token(request.headers.get("authorization", "").removeprefix("Bearer ")):
            return None
        same_page = urlsplit(request.headers.get("origin", "")).netloc in ("", request.headers.get("host"))
        if self._is_token(request.cookies.get(cookie)) and same_page:  # another user's page may be on another port
            return None
        return PlainTextResponse("Open the link that `czsl ui` printed, or set MLFLOW_TRACKING_TOKEN as it says.", 401)

    def _is_token(self, given: str | None) -> bool:
        return hmac.compare_digest((given or "").encode(), self.token.encode())


app = Guard(os.environ[TOKEN_VARIABLE])
