"""Clients for S3 that wait out an outage, and whose errors name what is wrong."""

import hashlib
import random
import time
import uuid
import zlib
from contextlib import suppress
from dataclasses import dataclass, field
from datetime import datetime
from functools import lru_cache
from pathlib import Path
from threading import Lock
from typing import Any

import regex

from kpce_ray.errors import StorageError
from kpce_ray.stopping import requested
from kpce_ray.storage.cache import cache_folder

OUTAGE_SECONDS = 360
_LONGEST_PAUSE_SECONDS = 10
_PATIENT = {"connect_timeout": 10, "read_timeout": 60, "retries": {"mode": "standard", "total_max_attempts": 1}}
_HASTY = {"connect_timeout": 3, "read_timeout": 4, "retries": {"mode": "standard", "total_max_attempts": 2}}
# By default boto3 sends a checksum after each body, in an encoding that many other stores refuse.
_FEW_CHECKSUMS = {"request_checksum_calculation": "when_required", "response_checksum_validation": "when_required"}
_STATIC_CREDENTIALS = ("env", "shared-credentials-file", "config-file")
_ANSWERS = ("404", "NoSuchKey", "InvalidRange", "PreconditionFailed", "ConditionalRequestConflict")
_CAUSES = {
    "InvalidAccessKeyId": "does not know the access key (AWS_ACCESS_KEY_ID)",
    "SignatureDoesNotMatch": "refuses the secret key (AWS_SECRET_ACCESS_KEY)",
    "ExpiredToken": "says that the session token has expired (AWS_SESSION_TOKEN)",
    "InvalidToken": "refuses the session token (AWS_SESSION_TOKEN)",
    "NoSuchBucket": "has no bucket {bucket!r}",
    "AccessDenied": "denies this access key {action}",
    "403": "denies this access key {action}",
}
_CREATING = Lock()


@dataclass(frozen=True)
class Access:
    """The endpoint and keys for S3. Workers get them inside paths, never in environment variables, which Ray logs.

    `keys` is empty for a role's credentials, which expire: each node then fetches its own.
    `certificates` is the compressed content of AWS_CA_BUNDLE, since other nodes may lack that file.
    """

    endpoint: str | None = field(repr=False)
    region: str | None
    keys: tuple[str | None, ...] = field(repr=False)
    certificates: bytes = field(default=b"", repr=False)

    @classmethod
    def of_this_process(cls) -> "Access":
        import boto3
        import botocore.session
        from botocore.exceptions import BotoCoreError

        try:
            session = boto3.Session(botocore_session=(settings := botocore.session.get_session()))
            bundle = settings.get_config_variable("ca_bundle")
            found = session.get_credentials()
            if found is None:
                raise StorageError("There is no key for S3. Set AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY.")
            endpoint = session.client("s3").meta.endpoint_url
        except BotoCoreError as error:
            raise StorageError(f"The settings for S3 are incomplete: {error}") from None
        except ValueError:
            raise StorageError("The S3 endpoint (AWS_ENDPOINT_URL) is not a URL such as https://host:port.") from None
        keys = (found.access_key, found.secret_key, found.token) if found.method in _STATIC_CREDENTIALS else ()
        if not all(regex.fullmatch(r"[ -~]+", key) for key in keys if key):  # An HTTP error would show it.
            raise StorageError("The S3 access key, secret key or session token holds a line break or odd character.")
        # Named outright, Amazon's usual endpoint would stop botocore from following a bucket to its region.
        usual = regex.fullmatch(r"https://s3(\.[a-z0-9-]+)?\.amazonaws\.com", endpoint)
        if bundle and not Path(bundle).is_file():
            raise StorageError(f"The certificates for S3 (AWS_CA_BUNDLE) should be in {bundle}, which is not a file.")
        certificates = zlib.compress(Path(bundle).read_bytes()) if bundle else b""
        return cls(None if usual else endpoint, session.region_name, keys, certificates)

    def client(self, patient: bool = True) -> Any:
        """A boto3 client. One that is not `patient` gives up within seconds."""
        with _CREATING:
            return _client(self, patient)


@lru_cache(maxsize=16)
def _client(access: Access, patient: bool) -> Any:
    import boto3
    import botocore.session
    from botocore.config import Config

    options = (_PATIENT if patient else _HASTY) | (_FEW_CHECKSUMS if access.endpoint else {})
    config = Config(max_pool_connections=32, **options)
    core = botocore.session.get_session()
    core.get_component("response_parser_factory").set_parser_defaults(timestamp_parser=_timestamp)
    session = boto3.Session(*access.keys, region_name=access.region, botocore_session=core)
    client = session.client("s3", endpoint_url=access.endpoint, config=config, verify=_bundle_file(access.certificates))
    endpoint = regex.sub(r"//[^/]*@", "//", client.meta.endpoint_url)

    def unreachable(exception: Exception, **_: Any) -> None:
        cause = type(exception).__name__
        cause += ". If its certificate is your own, set AWS_CA_BUNDLE" if cause == "SSLError" else ""
        raise StorageError(f"Cannot reach the S3 endpoint {endpoint} (AWS_ENDPOINT_URL): {cause}.") from None

    def refused(http_response: Any, parsed: dict[str, Any], model: Any, context: dict[str, Any], **_: Any) -> None:
        code, target = parsed.get("Error", {}).get("Code"), context["input_params"]
        if model.name == "ListObjectsV2" and (code == "404" or (code is None and "Name" not in parsed)):
            raise StorageError(f"The endpoint {endpoint} (AWS_ENDPOINT_URL) does not answer as S3 does.")
        if http_response.status_code >= 300 and code not in _ANSWERS:
            # The server's own words are left out, since they can quote the key.
            action = f"{model.name} on s3://{target['Bucket']}/{target.get('Key') or target.get('Prefix', '')}"
            cause = _CAUSES.get(code, "answers {action} with the error {code}")
            raise StorageError(f"S3 at {endpoint} {cause.format(bucket=target['Bucket'], action=action, code=code)}.")

    # Hooks, unlike a `try` around our calls, also cover those that a stream makes while it is read.
    client.meta.events.register("after-call-error.s3", unreachable)
    client.meta.events.register("after-call.s3", refused)
    if patient:
        client.meta.events.register_first("needs-retry.s3", _wait_for_the_store)
    return client


def _timestamp(value: Any) -> datetime:
    """A listing has a time for each object, and botocore's own parser of times takes most of the listing's work."""
    from botocore.utils import parse_timestamp

    with suppress(TypeError, ValueError):
        if value[-1:] == "Z":
            return datetime.fromisoformat(value)
    return parse_timestamp(value)


def _wait_for_the_store(attempts: int, **outcome: Any) -> int | None:
    """A botocore retry hook that pauses and resends a request, until it has been failing for OUTAGE_SECONDS.

    botocore's own retries draw on one small quota for all threads, which a parallel step spends in under a second.
    """
    from botocore.retries.standard import RetryEventAdapter, StandardRetryConditions

    context = RetryEventAdapter().create_retry_context(attempts=attempts, **outcome)
    if not StandardRetryConditions(max_attempts=attempts + 1).is_retryable(context):
        return None
    failed_at = context.request_context.setdefault("kpce_failed_at", time.monotonic())
    pause = random.uniform(0.5, 1) * min(0.1 * 2 ** min(attempts, 10), _LONGEST_PAUSE_SECONDS)
    return None if time.monotonic() - failed_at > OUTAGE_SECONDS or requested.wait(pause) else 0


def _bundle_file(certificates: bytes) -> str | None:
    """Write the certificates to a cached file, and return its path. botocore rereads it for each new connection."""
    if not certificates:
        return None
    cache_folder().mkdir(mode=0o700, parents=True, exist_ok=True)
    file = cache_folder() / f"{hashlib.sha256(certificates).hexdigest()[:24]}.pem"
    if not file.is_file():
        (partial := file.with_suffix(f".{uuid.uuid4().hex}")).write_bytes(zlib.decompress(certificates))
        partial.replace(file)
    return str(file)
