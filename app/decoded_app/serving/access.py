"""Who may see the stars: this machine, those who have logged in, or everyone."""

import os
from ipaddress import ip_address
from pathlib import Path
from typing import Annotated, Any

import panel as pn
from pydantic import Field, TypeAdapter, ValidationError

from nmf_core.errors import InputError

_Text = Annotated[str, Field(min_length=1)]
_PASSWORDS: TypeAdapter[Any] = TypeAdapter(Annotated[dict[_Text, _Text], Field(min_length=1)])
_PROXY_HEADERS = ("Forwarded", "X-Forwarded-For", "X-Forwarded-Host", "X-Real-Ip")

HOW_TO_OPEN = (
    "set up a login (--basic-auth FILE, or OAuth), or let anyone in with `decoded serve --public` "
    "or DECODED_PUBLIC=1"
)


def is_public() -> bool:
    return os.environ.get("DECODED_PUBLIC") == "1"


def has_login() -> bool:
    """An InputError if the login would let in more people than its owner is likely to mean."""
    if not pn.config.oauth_provider:  # with one, Panel gives its name for `basic_auth` too
        if pn.config.basic_auth:
            _check_passwords(Path(pn.config.basic_auth))
    elif not _listed_users():
        raise InputError(
            "OAuth admits anyone who has an account with the provider: list who may come in as "
            "DECODED_USERS=name,name or, if all of them may, as DECODED_USERS='*'"
        )
    return bool(pn.config.basic_auth or pn.config.oauth_provider)


def refusal(request: Any, user: str | None) -> str | None:
    """Why this visitor is turned away, if they are. `request` is Tornado's."""
    if has_login() and user not in (None, "guest"):
        if not pn.config.oauth_provider or _listed_users() & {"*", str(user).lower()}:
            return None
        return f"You are logged in as {user}, who is not on this server's list of users."
    proxied = any(header in request.headers for header in _PROXY_HEADERS)
    if is_public() or (is_loopback(request.remote_ip) and not proxied):
        return None
    return (
        f"This dashboard is open only to the machine that it runs on. Its owner can {HOW_TO_OPEN}."
    )


def is_loopback(host: str) -> bool:
    try:
        address = ip_address(host)
    except ValueError:
        return host == "localhost"
    return (getattr(address, "ipv4_mapped", None) or address).is_loopback


def _listed_users() -> set[str]:
    return set(os.environ.get("DECODED_USERS", "").lower().replace(",", " ").split())


def _check_passwords(path: Path) -> None:
    """Panel would take the name of a file that is missing for the password itself."""
    try:
        _PASSWORDS.validate_json(path.read_bytes())
    except OSError as error:
        raise InputError(f"the password file cannot be read: {error.strerror}") from None
    except ValidationError:
        raise InputError(
            'the password file must be JSON such as {"name": "password"}, in UTF-8 without a '
            "byte-order mark, and with no empty password"
        ) from None
