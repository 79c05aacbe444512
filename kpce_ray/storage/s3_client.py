"""Clients for S3 that wait out an outage, and whose errors name what is wrong."""

from dataclasses import dataclass, field
from functools import lru_cache
from threading import Lock
from typing import Any

import regex

from kpce_ray.errors import StorageError

# botocore pauses for up to 20 seconds between attempts, so these last about six minutes.
_PATIENT = {"connect_timeout": 10, "read_timeout": 60, "retries": {"mode": "standard", "total_max_attempts": 40}}
_HASTY = {"connect_timeout": 3, "read_timeout": 4, "retries": {"mode": "standard", "total_max_attempts": 2}}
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
    """How the driver reaches S3. It travels to workers inside paths, never in an environment, which Ray logs.

    `keys` is empty for a role's credentials, which expire: each node then fetches its own.
    """

    endpoint: str | None = field(repr=False)
    region: str | None
    keys: tuple[str | None, ...] = field(repr=False)

    @classmethod
    def of_this_process(cls) -> "Access":
        import boto3
        from botocore.exceptions import BotoCoreError

        try:
            session = boto3.Session()
            found = session.get_credentials()
            if found is None:
                raise StorageError("There is no key for S3. Set AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY.")
            endpoint = session.client("s3").meta.endpoint_url
        except BotoCoreError as error:
            raise StorageError(f"The settings for S3 are incomplete: {error}") from None
        except ValueError:
            raise StorageError("The S3 endpoint (AWS_ENDPOINT_URL) is not a URL such as https://host:port.") from None
        keys = (found.access_key, found.secret_key, found.token) if found.method in _STATIC_CREDENTIALS else ()
        if not all(regex.fullmatch(r"[ -~]+", key) for key in keys if key):  # An HTTP library would quote it.
            raise StorageError("The S3 access key, secret key or session token holds a line break or odd character.")
        # Named outright, Amazon's usual endpoint would stop botocore from following a bucket to its region.
        usual = regex.fullmatch(r"https://s3(\.[a-z0-9-]+)?\.amazonaws\.com", endpoint)
        return cls(None if usual else endpoint, session.region_name, keys)

    def client(self, patient: bool = True) -> Any:
        """A boto3 client. One that is not `patient` gives up within seconds."""
        with _CREATING:
            return _client(self, patient)


@lru_cache(maxsize=16)
def _client(access: Access, patient: bool) -> Any:
    import boto3
    from botocore.config import Config

    config = Config(max_pool_connections=32, **(_PATIENT if patient else _HASTY))
    session = boto3.Session(*access.keys, region_name=access.region)
    client = session.client("s3", endpoint_url=access.endpoint, config=config)
    endpoint = regex.sub(r"//[^/]*@", "//", client.meta.endpoint_url)

    def unreachable(exception: Exception, **_: Any) -> None:
        cause = type(exception).__name__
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
    return client
