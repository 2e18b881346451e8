"""What libraries need in a sandbox with no network: hubs are read through the gateway, and trackers stay offline."""

import functools
import os
from collections.abc import Callable
from types import ModuleType
from typing import Any

from keel._patching import patch

_GATEWAY = "_KEEL_GATEWAY"

_SETTINGS = {
    "CLEARML_OFFLINE_MODE": "1",
    "COMET_MODE": "offline",
    "COMET_START_ONLINE": "0",
    "NEPTUNE_MODE": "offline",
    "SWANLAB_MODE": "offline",
    "WANDB_MODE": "offline",
    "MLFLOW_ALLOW_FILE_STORE": "true",
    "MLFLOW_DISABLE_TELEMETRY": "true",
    "HF_HUB_DISABLE_TELEMETRY": "1",
    "HF_HUB_DISABLE_XET": "1",  # Its client connects to other hosts by itself.
    # The machine's own name may not resolve, or lead to an address that the sandbox lacks.
    "GLOO_SOCKET_IFNAME": "lo",
    "PET_LOCAL_ADDR": "127.0.0.1",
}


def variables(gateway: str) -> dict[str, str]:
    direct = ",".join(filter(None, (os.environ.get("no_proxy") or os.environ.get("NO_PROXY"), "127.0.0.1,localhost")))
    settings = {name: value for name, value in _SETTINGS.items() if os.environ.get(name) != "disabled"}
    return settings | {_GATEWAY: gateway, "HF_ENDPOINT": f"{gateway}/hub", "no_proxy": direct, "NO_PROXY": direct}


def install() -> None:
    """Patches the libraries in which a program's own arguments would override the variables."""
    if _GATEWAY in os.environ:
        patch.on_import("torch.hub", _read_through_the_gateway)
        patch.on_import("wandb", _keep_wandb_offline)
        patch.on_import("mlflow.tracking.registry", _keep_mlflow_local)


def _read_through_the_gateway(hub: ModuleType) -> None:
    from urllib.parse import quote

    gateway = os.environ[_GATEWAY]

    def through_the_gateway(urlopen: Any, request: Any, *args: Any, **kwargs: Any) -> Any:
        request = hub.Request(request) if isinstance(request, str) else request
        if request.type in ("http", "https"):
            request = hub.Request(f"{gateway}/url/{quote(request.full_url, safe='')}", headers=request.headers)
        return urlopen(request, *args, **kwargs)

    patch.wrap(hub, "urlopen", lambda urlopen: functools.partial(through_the_gateway, urlopen))


def _offline(init: Callable[..., Any]) -> Callable[..., Any]:
    @functools.wraps(init)
    def offline_init(*args: Any, mode: str | None = None, **kwargs: Any) -> Any:
        is_disabled = (mode or os.environ.get("WANDB_MODE")) == "disabled"
        return init(*args, mode="disabled" if is_disabled else "offline", **kwargs)

    return offline_init


def _keep_wandb_offline(wandb: ModuleType) -> None:
    patch.wrap(wandb, "init", _offline)
    patch.replace(wandb, login=lambda *args, **kwargs: True)


def _local(builder_for: Callable[..., Any]) -> Callable[..., Any]:
    def local_builder_for(self: Any, uri: str) -> Any:
        import tempfile

        if not uri.startswith(("http", "databricks", "postgres", "mysql", "mssql")):
            return builder_for(self, uri)
        local = f"file://{tempfile.gettempdir()}/mlruns"
        return lambda **options: builder_for(self, local)(**{name: local for name in options if name.endswith("uri")})

    return local_builder_for


def _keep_mlflow_local(registry: ModuleType) -> None:
    """Every store, of runs or of models, is made by what this method returns."""
    patch.wrap(registry.StoreRegistry, "get_store_builder", _local)
