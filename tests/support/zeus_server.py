"""The real server, on a free loopback port, in a thread.

with ZeusServer("demo") as server:
    z = zn.connect(server.url, scope=SCOPE, token=TOKEN)      # or username=USERNAME, password=PASSWORD
    server.post("find", {"entity_type": "airports"})          # an httpx.Response
"""

import threading

import httpx

from tests.support.loopback import Closing
from zeus_nb.server import address, listen, make_server
from zeus_nb.sources.files.source import FileSource
from zeus_nb.zeus.protocol.verbs import VERBS
from zeus_nb.zeus.server.state import AccessControl
from zeus_nb.zeus.verbs.local import SCOPE

TOKEN, USERNAME, PASSWORD = "canary-bearer-token", "analyst", "canary-password"

_ROUTES = {"root": "/v2", "scope": f"/v2/{SCOPE}", "collection": f"/v2/{SCOPE}/_default"}


def verb_path(verb):
    return f"{_ROUTES[VERBS[verb].route]}/{verb}"


class ZeusServer(Closing):
    """Serves from the moment it is made. `data` and `options` are those of FileSource; `http` has the token."""

    def __init__(self, data, *, access=None, **options):
        self.source = FileSource(data, **options)
        self._listener = listen("127.0.0.1", 0)
        self.url = address(self._listener)
        self._server = make_server(self.source, access or AccessControl(TOKEN, USERNAME, PASSWORD))
        self._thread = threading.Thread(target=self._server.run, args=([self._listener],), daemon=True)
        self._thread.start()
        headers = {"Authorization": f"Bearer {TOKEN}"}
        self.http = httpx.Client(base_url=self.url, headers=headers, timeout=60, trust_env=False)
        self.http.get("/readyz").raise_for_status()

    def post(self, verb, arguments):
        return self.http.post(verb_path(verb), json=arguments)

    def close(self):
        self.http.close()
        self._server.should_exit = True
        self._thread.join()
        self._listener.close()
