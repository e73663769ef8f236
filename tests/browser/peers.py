"""What stands around a team's server, on loopback: nginx, and an OAuth provider."""

import json
import re
import shutil
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qs, urlencode, urlsplit

import pytest

from tests.browser.driver import ROOT, running

_NGINX = """
daemon off; master_process off; pid nginx.pid; error_log stderr;
events {}
http {
  access_log off; proxy_temp_path .; client_body_temp_path .;
  fastcgi_temp_path .; uwsgi_temp_path .; scgi_temp_path .;
  server { listen 127.0.0.1:%d; %s }
}
"""


@contextmanager
def nginx(folder, port, upstream, prefix="/abundances"):
    """Configured as the manual says."""
    program = shutil.which("nginx") or shutil.which("nginx", path="/usr/sbin")
    if not program:
        pytest.skip("nginx is not installed")
    manual = (ROOT / "docs/how-to/serve-a-team.md").read_text(encoding="utf-8")
    block = re.search(r"```nginx\n(.*?)```", manual, re.DOTALL)[1]
    block = block.replace("5006", str(upstream)).replace("/abundances", prefix)
    (folder / "nginx.conf").write_text(_NGINX % (port, block))
    with running([program, "-p", folder, "-c", "nginx.conf", "-e", "stderr"], port) as (url, _):
        yield f"{url[:-1]}{prefix}/"


class _Provider(BaseHTTPRequestHandler):
    """Whoever asks is logged in at once, as `server.user`."""

    def do_GET(self):
        address = urlsplit(self.path)
        if address.path == "/authorize":
            asked = {name: value for name, (value,) in parse_qs(address.query).items()}
            answer = urlencode({"code": "the-code", "state": asked["state"]})
            self.send_response(302)
            self.send_header("Location", f"{asked['redirect_uri']}?{answer}")
            self.end_headers()
        else:
            self._answer("the-token" in self.headers["Authorization"], email=self.server.user)

    def do_POST(self):
        form = parse_qs(self.rfile.read(int(self.headers["Content-Length"])).decode())
        valid = form["code"] == ["the-code"] and form["client_secret"] == ["the-secret"]
        self._answer(valid, access_token="the-token", expires_in=3600)

    def _answer(self, valid, **content):
        self.send_response(200 if valid else 401)
        self.end_headers()
        self.wfile.write(json.dumps(content if valid else {}).encode())

    def log_message(self, *_):
        pass


@contextmanager
def oauth_provider():
    """Yields the provider, and the environment that makes Panel use it."""
    with ThreadingHTTPServer(("127.0.0.1", 0), _Provider) as provider:
        threading.Thread(target=provider.serve_forever, daemon=True).start()
        url = f"http://localhost:{provider.server_port}"
        yield provider, {
            "PANEL_OAUTH_PROVIDER": "generic",
            "PANEL_OAUTH_KEY": "the-key",
            "PANEL_OAUTH_SECRET": "the-secret",
            "PANEL_OAUTH_AUTHORIZE_URL": f"{url}/authorize",
            "PANEL_OAUTH_TOKEN_URL": f"{url}/token",
            "PANEL_OAUTH_USER_URL": f"{url}/user",
        }  # fmt: skip
        provider.shutdown()
