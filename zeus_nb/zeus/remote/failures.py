"""Turns a Zeus server's refusals into errors that name the cause and the mend."""

from zeus_nb.core.http import HttpReply
from zeus_nb.errors import AuthError, ContractError, ProtocolError, ServerError
from zeus_nb.zeus.protocol.replies import ErrorReply
from zeus_nb.zeus.remote.connection import ZeusScope

CONTRACT_MEND = "Run %zeus sync. If it persists, ask the operator to stamp the catalog again, or mend scope_contracts."

_LOGIN_MENDS = {
    "none": 'It needs a login: pass username= (the password is asked for), or set ZEUS_BEARER_TOKEN and auth="bearer".',
    "basic": "It did not accept a fresh login. Ask the operator whether this user may read the scope.",
    "bearer": "The token is wrong or has expired. Connect again with a new one, such as in ZEUS_BEARER_TOKEN.",
    "session": "The session id is wrong or has expired. Connect again with a new ZEUS_SESSION_ID, or with username=.",
}


class StatusError(ServerError):
    """The server answered with an error status, which a caller may know more about."""

    def __init__(self, message: str, reply: HttpReply | None = None, complaint: ErrorReply | None = None) -> None:
        super().__init__(message)
        self.status = reply.status if reply else 0
        self.request_id = request_id(reply) if reply else None
        self.complaint = complaint
        """None if the body was not an error of Zeus's own."""


def request_id(reply: HttpReply) -> str | None:
    return reply.headers.get("x-zeus-req-id")


def is_proxy_gate(reply: HttpReply) -> bool:
    challenge = reply.headers.get("www-authenticate", "").lower().startswith("basic")
    nginx = reply.headers.get("server", "").lower().startswith("nginx")
    return reply.status == 407 or (reply.status == 401 and (reply.is_html or (nginx and challenge)))


def refusal(reply: HttpReply, complaint: ErrorReply | None, what: str, scope: ZeusScope) -> ServerError:
    """The error for a reply that is no success. `what` names the request, such as "the login"."""
    status = reply.status
    details = [f"HTTP {status}", str(complaint or ""), request_id(reply) and f"request {request_id(reply)}"]
    said = f"({', '.join(filter(None, details))})"
    if is_proxy_gate(reply):
        return AuthError(
            f"A proxy in front of Zeus refused {what} {said}. Its user and password must be the same as Zeus's, "
            "and it must let X-Zeus-Session through; or use the server's own address."
        )
    if status == 401:
        return AuthError(f"Zeus refused {what} {said}. {_LOGIN_MENDS[scope.credentials.mode]}")
    if status == 403:
        return AuthError(f"Zeus refused {what} {said}. A login belongs to one scope: check that it is for {scope}.")
    if status == 409:
        return ContractError(f"Zeus refused the contract for {what} {said}. {CONTRACT_MEND}")
    if 300 <= status < 400:
        return ProtocolError(f"{reply.url} redirects elsewhere {said}. Use the API's own URL, perhaps with https://.")
    if status == 404 and complaint:
        mend = f"Check that the scope {scope} and its collection are spelled right and enabled on this server."
    elif status in (404, 405, 501) and not complaint:
        mend = f"{reply.url} is not served: check the scope, and that the port is the Zeus API's (usually 8080)."
    elif complaint and complaint.is_spent_login:
        mend = "This login has used up its calls. Connect with username= so that it can be renewed."
    elif status == 429:
        mend = "It is limiting requests: wait, then try again."
    else:
        mend = "Try again; if it persists, tell the operator." if status >= 500 else "Check the call's arguments."
    return StatusError(f"Zeus {'failed on' if status >= 500 else 'refused'} {what} {said}. {mend}", reply, complaint)


def login_refusal(reply: HttpReply, complaint: ErrorReply | None, scope: ZeusScope) -> ServerError:
    user = scope.credentials.username
    locked = "lock" in str(complaint or "").lower()
    if (locked and reply.status in (401, 403, 423, 429)) or (
        reply.status == 429 and "retry-after" not in reply.headers
    ):
        return AuthError(f"Zeus has locked {user} out (HTTP {reply.status}). Wait, or ask the operator to unlock it.")
    if reply.status == 401 and not is_proxy_gate(reply):
        return AuthError(
            f"Zeus did not accept the password of {user} for {scope} (HTTP 401). "
            "Check the user name and the password; each scope has its own users."
        )
    return refusal(reply, complaint, "the login", scope)


def page_instead_of_json(reply: HttpReply) -> ProtocolError:
    return ProtocolError(
        f"{reply.url} answered with a web page (HTML), not JSON. That is a proxy, a sign-in page or the wrong port: "
        "use the Zeus API's port, usually 8080."
    )
