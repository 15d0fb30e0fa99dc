"""The console's static files. They are small, and are served from memory."""

import base64
import hashlib
import re
from importlib import resources
from pathlib import PurePath

from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import HTMLResponse, Response
from starlette.routing import Route

PAGE_PATHS = {"/": "console.html", "/display": "display.html"}
MEDIA_TYPES = {
    ".css": "text/css",
    ".html": "text/html",
    ".js": "text/javascript",
    ".svg": "image/svg+xml",
}
FILES = {
    file.name: file.read_bytes()
    for file in resources.files(__package__).joinpath("static").iterdir()
    if PurePath(file.name).suffix in MEDIA_TYPES
}
SIGN_IN_PAGE = FILES["sign-in.html"].decode()
"""The body of a page's 401 response. Its style and script are inline, as files need a token."""


def _hash_inline_element(tag: str) -> str:
    [text] = re.findall(f"<{tag}>(.*)</{tag}>", SIGN_IN_PAGE, re.DOTALL)
    return f"'sha256-{base64.b64encode(hashlib.sha256(text.encode()).digest()).decode()}'"


CONTENT_SECURITY_POLICY = (
    f"default-src 'none'; script-src 'self' {_hash_inline_element('script')}; "
    f"style-src 'self' {_hash_inline_element('style')}; img-src 'self' data: blob:; "
    "connect-src 'self'; form-action 'self'; base-uri 'none'; frame-ancestors 'none'"
)


def create_sign_in_response(status: int, headers: dict[str, str] | None) -> Response:
    return HTMLResponse(SIGN_IN_PAGE, status, headers)


async def get_file(request: Request) -> Response:
    name = request.path_params.get("name") or PAGE_PATHS[request.scope["path"]]
    if name not in FILES:
        raise HTTPException(404)
    return Response(FILES[name], media_type=MEDIA_TYPES[PurePath(name).suffix])


ROUTES = [Route(path, get_file) for path in (*PAGE_PATHS, "/static/{name}")]
