"""The client of an OpenAI-compatible server. Its errors show neither the key nor the path of the address."""

import json
import logging
import os
import re
from contextlib import suppress
from dataclasses import dataclass
from threading import Event
from typing import Any
from urllib.parse import urlsplit

import requests
from urllib3.exceptions import InvalidHeader, MaxRetryError
from urllib3.util import Retry

from kpce_ray.config import LlmSettings
from kpce_ray.errors import KpceError
from kpce_ray.labelling.llm_prompt import Message
from kpce_ray.languages.text import printable

logger = logging.getLogger(__name__)

KEY = "KPCE_LLM_KEY"
_MAX_REPLY_BYTES, _MAX_LIST_BYTES = 2**20, 2**24
_CONNECT_SECONDS, _MAX_BACKOFF_SECONDS, _MAX_RETRY_AFTER_SECONDS = 10, 60, 600
_PASSING_STATUSES = {408, 409, 429, *range(500, 600)} - {501}
_SHOWN_CHARS, _SHOWN_MODELS, _SECRET_CHARS, _QUOTED_CHARS = 300, 20, 16, 8


class RefusedError(KpceError):
    """The server will not answer a request, which may be because of the text in it."""


class UnusableError(KpceError):
    """An answer gives no labels. The message says why, and is the same for all such answers."""


@dataclass(frozen=True, repr=False)
class _Reply:
    """`body` is the parsed JSON, or else the text. It is None if it was too large."""

    status: int
    body: Any
    retry_after: str = ""

    def field(self, *path: str | int) -> Any:
        found = self.body
        try:
            for step in path:
                found = found[step]
        except (LookupError, TypeError):
            return None
        return found

    @property
    def complaint(self) -> str:
        places = ("error", "message"), ("error",), ("message",), ("detail",), ()
        return str(next(filter(None, (self.field(*path) for path in places)), ""))


class LlmServer:
    """Threads may share it once it has answered. Setting `stopping` ends the retries."""

    def __init__(self, url: str, settings: LlmSettings) -> None:
        self.origin, path = _split_address(url)
        self.settings, self.stopping = settings, Event()
        self._key = os.environ.get(KEY, "").strip()
        if not re.fullmatch("[!-~]*", self._key):
            raise KpceError(f"{KEY} holds a space or another character that a key cannot have.")
        self._secrets = [it for it in path.split("/") if len(it) >= _SECRET_CHARS] + [self._key] * bool(self._key)
        self._paths = [path] if path.endswith("/v1") else [path, f"{path}/v1"] if path else ["/v1", ""]
        self._options: dict[str, Any] = {"temperature": 0, "max_tokens": settings.max_tokens}
        self._was_reached, self._has_answered, self._notices = False, False, set[str]()

    def only_model(self) -> str:
        if not (models := self._models()):
            raise KpceError(f"{self.origin} lists no models. Check the address, or name a model with --llm-model.")
        if len(models) > 1:
            raise KpceError(f"{self.origin} has several models. Choose one with --llm-model: {self._listing(models)}.")
        return models[0]

    def chat(self, model: str, messages: list[Message]) -> str:
        """The model's answer. The first call also finds out which path and which options the server takes."""
        refusals = []
        for path in self._paths:
            while True:
                body = {"model": model, "messages": messages, **self._options}
                reply = self._request(f"{path}/chat/completions", body)
                may_change = reply.status in (400, 422) and not self._has_answered
                if not may_change or (accepted := _without_refused(self._options, reply.complaint)) == self._options:
                    break
                self._options = accepted
            if reply.status == 200 and (reply.body is None or reply.field("choices", 0, "message") is not None):
                self._paths, self._has_answered = [path], True
                return _content(reply)
            refusals.append(reply)
            if reply.status not in (200, 403, 404, 405):
                break
        # A reply that says "model" comes from the right path.
        raise RefusedError(self._describe(max(refusals, key=lambda it: ("model" in it.complaint, it.status != 404))))

    def advice(self, model: str) -> str:
        """What to check when the server refuses every request."""
        with suppress(KpceError):
            if (models := self._models()) and model not in models:
                return f"It does not list the model {model!r}. Choose one with --llm-model: {self._listing(models)}."
        return f"Check the address, the model's name and {KEY}."

    def notify(self, notice: str) -> None:
        """Log a warning, the first time that it applies."""
        if notice not in self._notices:
            self._notices.add(notice)
            logger.warning("%s", notice)

    def _models(self) -> list[str]:
        replies = []
        for path in self._paths:
            replies.append(reply := self._request(f"{path}/models"))
            listed = reply.field("data") or reply.body
            if reply.status == 200 and isinstance(listed, list):
                self._paths = [path]
                return sorted({it["id"] for it in listed if isinstance(it, dict) and isinstance(it.get("id"), str)})
        if refusal := next((it for it in replies if it.status not in (200, 404, 405, 501)), None):
            raise KpceError(f"{self._describe(refusal)} Check the address and {KEY}.")
        return []

    def _request(self, path: str, body: dict[str, Any] | None = None) -> _Reply:
        """Send a request until its fault is not a passing one. Raise an error if no other request could do better."""
        retry = Retry(
            self.settings.retries,
            backoff_factor=1,
            backoff_jitter=1,
            backoff_max=_MAX_BACKOFF_SECONDS,
            retry_after_max=_MAX_RETRY_AFTER_SECONDS,
        )
        while True:
            reply = None
            try:
                reply = self._send(path, body)
            except requests.RequestException as error:
                fault = self._describe_failure(error)
                if not self._was_reached and any(isinstance(it, MaxRetryError) for it in error.args):
                    raise KpceError(f"{fault} Check the address, and that the server is running.") from None
            else:
                # Some gateways answer with status 200, and put the real one in the body.
                inner = str(reply.field("error", "code")) if reply.status == 200 else ""
                if reply.status not in _PASSING_STATUSES and inner not in map(str, _PASSING_STATUSES):
                    return self._checked(reply)
                fault = self._describe(reply)
            if not retry.total:
                kind = RefusedError if reply and reply.status == 500 else KpceError
                raise kind(f"{fault} No retry is left. The same command goes on from the answers that were saved.")
            self.notify(f"{self.origin} is busy or failing, so some requests are sent again after a pause.")
            pause = (retry := retry.increment()).get_backoff_time()
            with suppress(InvalidHeader):
                pause = max(pause, retry.parse_retry_after(reply.retry_after if reply else ""))
            if self.stopping.wait(pause):
                raise KpceError(fault)

    def _send(self, path: str, body: dict[str, Any] | None) -> _Reply:
        with requests.request(
            "POST" if body else "GET",
            self.origin + path,
            json=body,
            auth=self._authorise,  # Without this, a password in ~/.netrc would be sent in place of the key.
            timeout=(_CONNECT_SECONDS, self.settings.timeout_seconds),
            allow_redirects=False,
            stream=True,
        ) as response:
            self._was_reached, content = True, b""
            for chunk in response.iter_content(2**16):
                if len(content := content + chunk) > (_MAX_REPLY_BYTES if body else _MAX_LIST_BYTES):
                    return _Reply(response.status_code, None)
        parsed = content.decode("utf-8-sig", "replace")
        with suppress(ValueError, RecursionError):
            parsed = json.loads(parsed) or ""
        return _Reply(response.status_code, parsed, response.headers.get("Retry-After", ""))

    def _authorise(self, request: requests.PreparedRequest) -> requests.PreparedRequest:
        if self._key:
            request.headers["Authorization"] = f"Bearer {self._key}"
        return request

    def _checked(self, reply: _Reply) -> _Reply:
        if reply.status == 401:  # Its text is not shown, since some servers quote a part of the key.
            fault = f"refuses the key in {KEY}" if self._key else f"needs a key. Put it in the variable {KEY}"
            raise KpceError(f"{self.origin} {fault}.")
        if 300 <= reply.status < 400:
            raise KpceError(
                f"{self.origin} redirects to another address, where the key and the abstracts are not sent. "
                "Give that address as --llm. It may only need https://."
            )
        return reply

    def _describe(self, reply: _Reply) -> str:
        said = self._shown(reply.complaint)
        return f"{self.origin} replied with status {reply.status} and no answer{': ' * bool(said)}{said}."

    def _describe_failure(self, error: BaseException) -> str:
        while cause := error.__cause__ or error.__context__:
            error = cause
        if isinstance(error, TimeoutError):
            return f"{self.origin} did not answer in time. For a slow model, raise llm.timeout_seconds."
        return f"The connection to {self.origin} failed: {self._shown(str(error))}."

    def _listing(self, models: list[str]) -> str:
        more = f" and {len(models) - _SHOWN_MODELS:,} more" if len(models) > _SHOWN_MODELS else ""
        return ", ".join(map(self._shown, models[:_SHOWN_MODELS])) + more

    def _shown(self, text: str) -> str:
        """Text from the server, made fit for a message."""
        for secret in self._secrets:
            text = text.replace(secret, "***")
        # A server may quote only a part of the key.
        parts = {self._key[start : start + _QUOTED_CHARS] for start in range(len(self._key) - _QUOTED_CHARS + 1)}
        text = " ".join("***" if any(part in word for part in parts) else word for word in text.split()[:_SHOWN_CHARS])
        return printable(text[:_SHOWN_CHARS]).rstrip(".").encode(errors="replace").decode()


def _split_address(url: str) -> tuple[str, str]:
    """The origin and the path of the API. No error repeats the address, which may hold a secret."""
    if re.search("[@?#]", url):
        raise KpceError(f"The address in --llm may hold no user, password, query or fragment. Put a key in {KEY}.")
    with suppress(ValueError):
        parts = urlsplit(requests.Request("GET", url.strip()).prepare().url or "")
        if parts.scheme in ("http", "https") and parts.hostname and parts.hostname.encode("idna"):
            return f"{parts.scheme}://{parts.netloc}", parts.path.rstrip("/").removesuffix("/chat/completions")
    raise KpceError("--llm takes a server's address that starts with http:// or https://, as in http://127.0.0.1:8000.")


def _without_refused(options: dict[str, Any], complaint: str) -> dict[str, Any]:
    """Some reasoning models take no temperature, and have another name for the limit on tokens."""
    renamed = {"max_tokens": "max_completion_tokens"} if re.search("(?i)unsupported|not supported", complaint) else {}
    return {
        renamed.get(name, name) if name in complaint else name: value
        for name, value in options.items()
        if not (name == "temperature" and name in complaint)
    }


def _content(reply: _Reply) -> str:
    if reply.body is None:
        raise UnusableError(f"it is larger than {_MAX_REPLY_BYTES >> 20} MiB")
    if reply.field("choices", 0, "finish_reason") == "length":
        raise UnusableError("it is cut off at llm.max_tokens, which a model that reasons may need raised")
    content = reply.field("choices", 0, "message", "content")
    if isinstance(content, list):
        return "".join(str(it.get("text", "")) for it in content if isinstance(it, dict) and it.get("type") == "text")
    return content if isinstance(content, str) else ""
