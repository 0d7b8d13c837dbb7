"""How any part of the server turns a request down."""

from zeus_nb.core.json_values import JsonObject


class HttpRefusal(Exception):
    """It becomes the protocol's error envelope, with this HTTP status."""

    def __init__(self, status: int, code: str, message: str, **more: str) -> None:
        super().__init__(message)
        self.status = status
        self.body: JsonObject = {"error": code, "message": message, **more}


def bad_request(message: str) -> HttpRefusal:
    return HttpRefusal(400, "bad_request", message)
