"""Reading raw samples from a Prometheus server's HTTP API."""

import base64
import http.client
import json
import os
import re
import urllib.error
import urllib.request
from collections.abc import Iterator, Mapping
from typing import TypeVar
from urllib.parse import unquote, urlencode, urlsplit, urlunsplit

import msgspec
import numpy as np

from comppow.core.errors import InputError
from comppow.core.progress import Progress, quiet
from comppow.formats.prometheus.series import Series

TOKEN_VARIABLE = "COMPPOW_PROMETHEUS_TOKEN"
MAX_SAMPLES = 50_000_000
_MAX_ANSWER_BYTES = 128 * 2**20
_SAMPLES_PER_QUERY = 500_000
_SHORTEST_CHUNK_MS, _FIRST_CHUNK_MS, _LONGEST_CHUNK_MS = 1000, 600_000, 86_400_000
_TIMEOUT_S = 130
"""Just over Prometheus's own limit for a query."""
_LOOPBACK = re.compile(r"localhost|::1|127\.[0-9.]+")
_NARROW = "Give a shorter time, or choose GPUs with --label."


class _Result(msgspec.Struct):
    metric: dict[str, str]
    values: list[tuple[float, str]] = []


class _Data(msgspec.Struct):
    result: list[_Result]


class _Reply(msgspec.Struct):
    status: str
    error: str = ""


class _Answer(_Reply):
    data: _Data | None = None
    warnings: list[str] = []


class _Listing(_Reply):
    data: list[msgspec.Raw] | None = None


T = TypeVar("T", bound=_Reply)


class _TooManySamplesError(InputError):
    pass


def selector(name_pattern: str, present: str, labels: Mapping[str, str]) -> str:
    """Series with such a name, with the label `present`, and with exactly these values."""
    for name in labels:
        if not re.fullmatch(r"[a-zA-Z_][a-zA-Z0-9_]*", name):
            raise InputError(f"{name!r} is not a label's name. Give one as in --label job_id=4711.")
    # PromQL's strings take JSON's escapes, except for surrogate pairs.
    exact = [f"{name}={json.dumps(value, ensure_ascii=False)}" for name, value in labels.items()]
    return "{" + ",".join([f'__name__=~"{name_pattern}"', f'{present}!=""', *exact]) + "}"


class Prometheus:
    def __init__(self, url: str) -> None:
        try:
            parts = urlsplit(url.strip() if "://" in url else f"http://{url.strip()}")
            valid = parts.scheme in ("http", "https") and parts.hostname and parts.port != 0
        except ValueError:
            valid = False
        if not valid:
            raise InputError("That is not a server's URL. Give one such as http://localhost:9090.")
        # An address that was copied from a browser ends in a page's name.
        path = re.sub(r"(/graph|/query|/api/v1(/\w+)?)?/*$", "", parts.path)
        self.url = urlunsplit((parts.scheme, parts.netloc.rpartition("@")[2], path, "", ""))
        """Without any password."""
        self.warnings: list[str] = []
        self._authorization = None
        if parts.username:
            login = f"{unquote(parts.username)}:{unquote(parts.password or '')}"
            self._authorization = f"Basic {base64.b64encode(os.fsencode(login)).decode()}"
        elif token := os.environ.get(TOKEN_VARIABLE, "").strip():
            if not re.fullmatch(r"[!-~]+", token):
                raise InputError(f"{TOKEN_VARIABLE} must hold the token alone, on one line.")
            self._authorization = f"Bearer {token}"
        direct = [urllib.request.ProxyHandler({})] if _LOOPBACK.fullmatch(parts.hostname or "") else []
        self._opener = urllib.request.build_opener(*direct)

    def has(self, chosen: str, start_ms: int, end_ms: int) -> bool:
        """By the index alone, which can also know series from just outside the span."""
        span = {"match[]": chosen, "start": start_ms / 1000, "end": end_ms / 1000, "limit": 1}
        return bool(self._get("series", span, _Listing).data)

    def samples(
        self, chosen: str, start_ms: int, end_ms: int, progress: Progress = quiet
    ) -> Iterator[Series]:
        """Pieces of series, as scraped. A range query would repeat old samples to fill its steps."""
        done_ms, chunk_ms, total = start_ms - 1, _FIRST_CHUNK_MS, 0
        while done_ms < end_ms:
            progress("Reading from Prometheus", (done_ms + 1 - start_ms) / (end_ms + 1 - start_ms))
            until_ms = min(done_ms + chunk_ms, end_ms)
            try:
                pieces = self._chunk(chosen, done_ms, until_ms)
            except _TooManySamplesError:
                if chunk_ms <= _SHORTEST_CHUNK_MS:
                    raise
                chunk_ms //= 4
                continue
            count = sum(len(each.time_ms) for each in pieces)
            total += count
            # Series that last to the end, at this rate, tell early that the whole would be far too much.
            far_over = count * (end_ms - until_ms) / (until_ms - done_ms) > 4 * MAX_SAMPLES
            if total > MAX_SAMPLES or (far_over and self.has(chosen, end_ms - _FIRST_CHUNK_MS, end_ms)):
                raise InputError(f"That span holds more than {MAX_SAMPLES:,} samples, the limit. {_NARROW}")
            yield from pieces
            done_ms = until_ms
            if count < _SAMPLES_PER_QUERY / 2:
                chunk_ms = min(2 * chunk_ms, _LONGEST_CHUNK_MS)

    def _chunk(self, chosen: str, after_ms: int, until_ms: int) -> list[Series]:
        query = {"query": f"{chosen}[{until_ms - after_ms}ms]", "time": f"{until_ms / 1000:.3f}"}
        answer = self._get("query", query, _Answer)
        self.warnings = list(
            dict.fromkeys([*self.warnings, *map("Prometheus warns: {}".format, answer.warnings)])
        )
        pieces = []
        for result in answer.data.result if answer.data else ():
            try:
                time_ms = np.rint(np.array([at for at, _ in result.values]) * 1000).astype(np.int64)
                values = np.array([value for _, value in result.values], np.float64)
            except ValueError as error:
                raise self._foreign() from error
            # Before version 3, a range includes its start.
            inside = time_ms > after_ms
            pieces.append(Series(result.metric, time_ms[inside], values[inside]))
        return pieces

    def _get(self, route: str, fields: Mapping[str, object], shape: type[T]) -> T:
        request = urllib.request.Request(f"{self.url}/api/v1/{route}?{urlencode(fields, errors='replace')}")
        if self._authorization:
            request.add_unredirected_header("Authorization", self._authorization)
        try:
            with self._opener.open(request, timeout=_TIMEOUT_S) as response:
                body = response.read(_MAX_ANSWER_BYTES + 1)
        except urllib.error.HTTPError as error:
            with error:
                raise self._refusal(error) from error
        except (OSError, http.client.HTTPException, ValueError) as error:
            cause = getattr(error, "reason", error)
            raise InputError(
                f"Cannot reach {self.url}: {getattr(cause, 'strerror', None) or cause}. Check the URL."
            ) from error
        if len(body) > _MAX_ANSWER_BYTES:
            raise _TooManySamplesError(f"An answer from {self.url} is over 128 MiB, the limit. {_NARROW}")
        try:
            reply = msgspec.json.decode(body, type=shape)
        except ValueError as error:
            raise self._foreign() from error
        if reply.status != "success":
            raise self._refused(reply.error)
        return reply

    def _refusal(self, error: urllib.error.HTTPError) -> InputError:
        if error.code in (401, 403):
            return InputError(
                f"{self.url} refuses the login (HTTP {error.code}). "
                f"Put a bearer token in {TOKEN_VARIABLE}, or USER:PASSWORD@ in the URL."
            )
        try:
            reason = msgspec.json.decode(error.read(2**16), type=_Reply).error
        except (ValueError, OSError, http.client.HTTPException):
            if error.code < 500:
                return self._foreign()
            reason = f"HTTP {error.code}"
        return self._refused(reason)

    def _refused(self, reason: str) -> InputError:
        kind = _TooManySamplesError if "samples" in reason.lower() else InputError
        return kind(f"{self.url} refused the query ({reason[:300]}). {_NARROW}")

    def _foreign(self) -> InputError:
        return InputError(
            f"{self.url} does not answer as Prometheus's API does. "
            "Give the server's URL, not an exporter's or Grafana's."
        )
