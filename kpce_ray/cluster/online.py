"""`kpce serve` from end to end. Whatever can be refused without Ray is refused before Ray starts."""

import socket
from collections.abc import Iterator
from contextlib import contextmanager

from kpce_ray.cluster.session import is_attached, ray_session
from kpce_ray.config import Settings
from kpce_ray.endpoint.tokens import token_digest
from kpce_ray.errors import KpceError
from kpce_ray.extraction.loading import PinnedModel
from kpce_ray.records import OnProgress
from kpce_ray.storage.files import Location


@contextmanager
def online(
    model: Location, settings: Settings, host: str, port: int, token: str | None, on_progress: OnProgress
) -> Iterator[str]:
    """Serve for the length of a block, and yield the URL."""
    digest = token_digest(token, host)
    pinned = PinnedModel.pin(model, settings.complete)
    if not is_attached():
        try:
            socket.create_server((host, port), family=socket.AF_INET6 if ":" in host else socket.AF_INET).close()
        except OSError as error:
            raise KpceError(f"Cannot listen on {host} port {port}: {error.strerror}.") from None
    with ray_session(settings, on_progress):
        from kpce_ray.cluster.serving import serving_http

        with serving_http(pinned, settings, host, port, digest, on_progress):
            yield f"http://[{host}]:{port}" if ":" in host else f"http://{host}:{port}"
