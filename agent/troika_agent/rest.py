"""Calls one of Hadoop's REST services, with time-outs, bounded retries and failover."""

import os
import time
from typing import Any
from urllib.parse import urlsplit

import requests

from troika_sim.errors import TroikaError

_CONNECT_SECONDS = 2.0
_READ_SECONDS = 30.0
_PING_SECONDS = 3.0


class UnreachableError(TroikaError):
    """No server gave an answer, so nothing is known about the request's effect."""


class RefusedError(TroikaError):
    def __init__(self, message: str, status: int) -> None:
        super().__init__(message)
        self.status = status


class Service:
    """A service at one of several addresses. The last one that answered is tried first."""

    def __init__(self, name: str, urls: list[str], setting: str, user: str, tries: int = 2) -> None:
        self.name, self.urls, self.user = name, urls, user
        self._setting, self._tries = setting, tries
        self._answered = False
        self._session = requests.Session()
        # A proxy set for the internet must not see cluster traffic.
        self._session.trust_env = False
        self._session.verify = os.environ.get("REQUESTS_CA_BUNDLE") or True
        self._session.headers.update({"Accept": "application/json", "X-XSRF-Header": "troika"})

    def get(self, path: str, **params: object) -> Any:
        return self.json(self.call("GET", path, params))

    def json(self, response: requests.Response) -> Any:
        try:
            return response.json()
        except ValueError:
            where = urlsplit(response.url).netloc
            raise TroikaError(f"{where} does not answer like a {self.name}. Check {self._setting}.") from None

    def call(self, method: str, path: str, params: dict[str, Any] | None = None, **options: Any) -> requests.Response:
        """Sends a request that is safe to repeat."""
        causes = {}
        for attempt in range(self._tries):
            time.sleep(0.5 * attempt)
            for url in list(self.urls):
                # A server that has never answered gets little patience, so that a wrong address fails fast.
                timeout = (_CONNECT_SECONDS, _READ_SECONDS if self._answered else _PING_SECONDS)
                query = {"user.name": self.user} | (params or {})
                try:
                    response = self._session.request(method, url + path, params=query, timeout=timeout, **options)
                except requests.RequestException as error:
                    causes[url] = _cause(error)
                    continue
                if response.status_code in (502, 503, 504) or _is_standby(response):
                    causes[url] = "is on standby or not ready"
                    continue
                self._answered = True
                self.urls.sort(key=url.__ne__)
                if response.status_code >= 400:
                    raise RefusedError(self._refusal(url, response), response.status_code)
                return response
        listed = "; ".join(f"{url} {cause}" for url, cause in causes.items())
        raise UnreachableError(f"Cannot reach the {self.name}: {listed}. Start it, or correct {self._setting}.")

    def send(self, url: str, data: bytes) -> None:
        """Uploads to the address that this service redirected to."""
        where = urlsplit(url).netloc
        try:
            response = self._session.put(url, data, timeout=(_CONNECT_SECONDS, _READ_SECONDS))
        except requests.RequestException as error:
            raise UnreachableError(f"The {self.name} sent an upload to {where}, which {_cause(error)}.") from None
        if not response.ok:
            raise RefusedError(self._refusal(where, response), response.status_code)

    def _refusal(self, url: str, response: requests.Response) -> str:
        if "Negotiate" in response.headers.get("WWW-Authenticate", ""):
            return f"The {self.name} at {url} wants Kerberos, which Troika does not support yet."
        try:
            cause = response.json()["RemoteException"]["message"].splitlines()[0]
        except (ValueError, LookupError, TypeError, AttributeError):
            cause = f"HTTP {response.status_code} {response.reason}"
        return f"The {self.name} at {url} refused {self.user}: {cause}"


def _is_standby(response: requests.Response) -> bool:
    if response.status_code == 403:
        return b"StandbyException" in response.content
    return "Refresh" in response.headers or response.content.startswith(b"Can not find any active RM")


def _cause(error: requests.RequestException) -> str:
    if isinstance(error, requests.exceptions.SSLError):
        return "failed the TLS check (set REQUESTS_CA_BUNDLE for a private CA)"
    if isinstance(error, requests.Timeout):
        return "did not answer in time"
    return "has an unknown host name" if "NameResolution" in str(error) else "refused or dropped the connection"
