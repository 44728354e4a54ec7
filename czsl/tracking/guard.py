"""Wraps MLflow's server so that every request needs a token.

The server listens only on 127.0.0.1, but every user of the machine can reach that address.
"""

import hmac
import os
from urllib.parse import urlsplit

from mlflow.server.fastapi_app import app as mlflow_app
from starlette.requests import HTTPConnection
from starlette.responses import HTMLResponse, PlainTextResponse, Response
from starlette.types import Receive, Scope, Send

from czsl.tracking.ui import TOKEN_VARIABLE

# By default MLflow opens on its pages for language models, beside a panel that pushes a run's description off the
# screen. This entrance page changes both settings in the browser, and then goes on to the UI.
_ENTRANCE = """<!doctype html><script>
localStorage.setItem("mlflow.workflowType_v1", '"machine_learning"');
localStorage.setItem("mlflow.assistant.fab.autoOpenedOnFirstLoad_v1", "true");
location.replace("./" + location.hash);
</script>"""


class Guard:
    """Passes a request on to MLflow only if the request has the token.

    A browser sends the token first in the link, and afterwards in a cookie. MLflow's client sends it in a header.
    """

    def __init__(self, token: str) -> None:
        self.token = token

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        response = None if scope["type"] == "lifespan" else self._answer(HTTPConnection(scope))
        handler = response or mlflow_app
        await handler(scope, receive, send)

    def _answer(self, request: HTTPConnection) -> Response | None:
        """Returns the guard's own response, or None if MLflow may answer the request."""
        port = request.scope["server"][1]
        cookie = f"czsl-token-{port}"  # browsers share cookies between ports, so the name holds the port
        if self._is_token(request.query_params.get("token")):
            response = HTMLResponse(_ENTRANCE)
            response.set_cookie(cookie, self.token, httponly=True, samesite="lax")
            return response
        bearer_token = request.headers.get("authorization", "").removeprefix("Bearer ")
        if self._is_token(bearer_token):
            return None
        # Another user's page on another port could make the browser send the cookie, so the origin is checked too.
        origin = urlsplit(request.headers.get("origin", "")).netloc
        same_origin = origin in ("", request.headers.get("host"))
        if self._is_token(request.cookies.get(cookie)) and same_origin:
            return None
        return PlainTextResponse("Open the link that `czsl ui` printed, or set MLFLOW_TRACKING_TOKEN as it says.", 401)

    def _is_token(self, given: str | None) -> bool:
        return hmac.compare_digest((given or "").encode(), self.token.encode())


app = Guard(os.environ[TOKEN_VARIABLE])
