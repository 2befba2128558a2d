"""Requests in MLflow's scoring protocol: spaced, timed and retried."""

import ipaddress
import json
import logging
import os
import time
from typing import Any
from urllib.parse import urlsplit

import requests
from urllib3.exceptions import HTTPError

from miaudit.errors import AuditError

log = logging.getLogger(__name__)

TOKEN = "MIAUDIT_TOKEN"
ATTEMPTS = 5
FIRST_WAIT_SECONDS, LONGEST_WAIT_SECONDS = 0.5, 60.0
PASSING_FAULTS = {408, 425, 429, 500, 502, 503, 504}
MAX_REPLY_BYTES = 2**28


class MlflowClient:
    def __init__(self, url: str, rate: float, timeout: float) -> None:
        self._token = os.environ.get(TOKEN, "").strip()
        self.url = _checked(url, self._token)
        self._interval, self._timeout, self._ready = 1 / rate, timeout, 0.0
        self._session = requests.Session()
        self._session.auth = self._authorise  # also keeps ~/.netrc out of it

    def predict(self, body: str) -> Any:
        for attempt in range(ATTEMPTS):
            time.sleep(max(0, self._ready - time.monotonic()))
            self._ready, wait = time.monotonic() + self._interval, FIRST_WAIT_SECONDS * 2**attempt
            try:
                response, content = self._post(body)
            except (requests.RequestException, HTTPError, TimeoutError) as error:
                fault = f"{type(error).__name__}: {self._without_token(str(error))}"
            else:
                if response.status_code == 200:
                    return self._predictions(content)
                fault = f"status {response.status_code}: {self._excerpt(content)}"
                if response.status_code not in PASSING_FAULTS:
                    raise AuditError(f"The endpoint refused, with {fault}{_advice(response)}")
                if (asked := response.headers.get("Retry-After", "")).isdecimal():
                    wait = min(float(asked), LONGEST_WAIT_SECONDS)
            log.info("The endpoint failed, with %s", fault)
            self._ready = max(self._ready, time.monotonic() + wait)
        raise AuditError(
            f"The endpoint failed {ATTEMPTS} times in a row, last with {fault}\n"
            "The answers so far are kept: run again to go on."
        )

    def _post(self, body: str) -> tuple[requests.Response, bytes]:
        deadline, content = time.monotonic() + self._timeout, bytearray()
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
                    raise TimeoutError(f"the reply timed out after {self._timeout:g} s")
                if len(content) > MAX_REPLY_BYTES:
                    raise AuditError("The endpoint's reply is over 256 MiB. Lower --batch-size.")
        return response, bytes(content)

    def _predictions(self, content: bytes) -> Any:
        try:
            reply = json.loads(self._without_token(content.decode()))
            return reply if isinstance(reply, list) else reply["predictions"]
        except (ValueError, KeyError, TypeError):
            raise AuditError(
                f"The endpoint's reply is not JSON with `predictions`: {self._excerpt(content)}"
            ) from None

    def _authorise(self, request: requests.PreparedRequest) -> requests.PreparedRequest:
        if self._token:
            request.headers["Authorization"] = f"Bearer {self._token}"
        return request

    def _excerpt(self, content: bytes) -> str:
        return repr(self._without_token(content.decode(errors="replace"))[:400])

    def _without_token(self, text: str) -> str:
        return text.replace(self._token, "[token]") if len(self._token) >= 8 else text


def _checked(url: str, token: str) -> str:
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


def _advice(response: requests.Response) -> str:
    if response.status_code in (401, 403):
        return f". Put a valid token in {TOKEN}."
    if response.status_code == 413:
        return ". Lower --batch-size."
    return ". Redirects are not followed: give the final address." * response.is_redirect
