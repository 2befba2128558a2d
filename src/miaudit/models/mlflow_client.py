"""A client for MLflow's scoring protocol, with a rate limit, a timeout and retries."""

import ipaddress
import json
import logging
import os
import time
from typing import Any
from urllib.parse import urlsplit

import requests
import tenacity
from urllib3.exceptions import HTTPError

from miaudit.errors import AuditError

log = logging.getLogger(__name__)

TOKEN = "MIAUDIT_TOKEN"
ATTEMPTS = 5
FIRST_WAIT_SECONDS = 0.5
LONGEST_WAIT_SECONDS = 60.0
TRANSIENT_STATUSES = {408, 425, 429, 500, 502, 503, 504}
MAX_RESPONSE_BYTES = 2**28
ADVICE = {
    **dict.fromkeys((301, 302, 303, 307, 308), "Redirects are not followed: give the final URL."),
    **dict.fromkeys((401, 403), f"Put a valid token in {TOKEN}."),
    413: "Lower --batch-size.",
}


class _TransientError(Exception):
    """A failure that is worth another attempt. Its arguments are its cause and any Retry-After."""


class MlflowClient:
    def __init__(self, url: str, rate: float, timeout: float) -> None:
        self._token = os.environ.get(TOKEN, "").strip()
        self.url = _checked_url(url, self._token)
        self._rate, self._timeout = rate, timeout
        self._next_request = 0.0
        self._session = requests.Session()
        self._session.auth = self._authorise  # also keeps ~/.netrc out of it

    def predict(self, body: str) -> Any:
        """Post a JSON request, and return the `predictions` of the response."""
        retrying = tenacity.Retrying(
            retry=tenacity.retry_if_exception_type(_TransientError),
            stop=tenacity.stop_after_attempt(ATTEMPTS),
            wait=_wait,
            reraise=True,
        )
        try:
            text = retrying(self._post, body)
        except _TransientError as error:
            raise AuditError(
                f"The endpoint failed {ATTEMPTS} times in a row, last with {error.args[0]}\n"
                "The predictions so far are kept: run again to go on."
            ) from None
        try:
            parsed = json.loads(text)
            return parsed if isinstance(parsed, list) else parsed["predictions"]
        except (ValueError, KeyError, TypeError):
            raise AuditError(
                f"The endpoint's response is not JSON with `predictions`: {text[:400]!r}"
            ) from None

    def _post(self, body: str) -> str:
        time.sleep(max(0, self._next_request - time.monotonic()))
        self._next_request = time.monotonic() + 1 / self._rate
        deadline, content = time.monotonic() + self._timeout, bytearray()
        try:
            with self._session.post(
                self.url,
                body.encode(),
                headers={"Content-Type": "application/json"},
                timeout=self._timeout,
                allow_redirects=False,  # the records and the token go to this address alone
                stream=True,
            ) as response:
                while part := response.raw.read1(2**16, decode_content=True):
                    content += part
                    if time.monotonic() > deadline:
                        raise TimeoutError(f"the response timed out after {self._timeout:g} s")
                    if len(content) > MAX_RESPONSE_BYTES:
                        raise AuditError("The endpoint sent over 256 MiB. Lower --batch-size.")
        except (requests.RequestException, HTTPError, TimeoutError) as error:
            raise _TransientError(self._redact(f"{type(error).__name__}: {error}"), "") from None
        status, text = response.status_code, self._redact(content.decode(errors="replace"))
        if status == 200:
            return text
        cause = f"status {status}: {text[:400]!r}"
        if status in TRANSIENT_STATUSES:
            raise _TransientError(cause, response.headers.get("Retry-After", ""))
        raise AuditError(f"The endpoint refused, with {cause}. {ADVICE.get(status, '')}".strip())

    def _authorise(self, request: requests.PreparedRequest) -> requests.PreparedRequest:
        if self._token:
            request.headers["Authorization"] = f"Bearer {self._token}"
        return request

    def _redact(self, text: str) -> str:
        """Remove the token, unless it is so short that it may occur in predictions by chance."""
        return text.replace(self._token, "[token]") if len(self._token) >= 8 else text


def _wait(state: Any) -> float:
    """Log a failed attempt, and return the seconds until the next."""
    cause, retry_after = state.outcome.exception().args
    log.info("The endpoint failed, with %s", cause)
    if retry_after.isdecimal():
        return min(float(retry_after), LONGEST_WAIT_SECONDS)
    return tenacity.wait_exponential(FIRST_WAIT_SECONDS)(state)


def _checked_url(url: str, token: str) -> str:
    try:
        parts = urlsplit(url)
    except ValueError:
        parts = urlsplit("")
    if parts.scheme not in ("http", "https") or not parts.hostname:
        raise AuditError("--endpoint takes an http or https address, such as that of /invocations.")
    if parts.username or parts.password:
        raise AuditError(f"Take the credentials out of the address, and put a token in {TOKEN}.")
    if not (token.isascii() and token.isprintable()):
        raise AuditError(f"{TOKEN} holds characters that no token has.")
    if token and parts.scheme == "http" and not _is_loopback(parts.hostname):
        raise AuditError(f"{TOKEN} would cross the network in the clear. Use an https address.")
    return parts._replace(path=parts.path.rstrip("/") or "/invocations").geturl()


def _is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host == "localhost"
