"""The base of ``torch.cuda.CUDAGraph``."""

from typing import Any, NoReturn

import torch

from keel._patching import patch
from torch_keel import _C, _api
from torch_keel._targets.cuda.refusals import refusal, refuse

_MODES = ("global", "thread_local", "relaxed")


class _CUDAGraph(_api.Graph):
    _is_kept: bool
    _generators: list[torch.Generator]
    _has_graph_exec = True  # The steps are ready to run as they are.

    def __new__(cls, keep_graph: bool = False) -> Any:
        graph = super().__new__(cls)
        graph._is_kept, graph._generators = keep_graph, []
        return graph

    def instantiate(self) -> None:
        # Where PyTorch's class has `_keep_graph`, its capture_end() calls this.
        if not self._is_kept and not hasattr(self, "_keep_graph"):
            raise RuntimeError("instantiate() is intended to be called by the user only when keep_graph=true")
        super().instantiate()

    def raw_cuda_graph(self) -> NoReturn:
        if not self._is_kept:
            raise RuntimeError(
                "You cannot access the raw cudaGraph_t instance unless CUDAGraph was initialized with keep_graph=true"
            )
        refuse("A graph's handle")

    def capture_begin(
        self, pool: Any = None, capture_error_mode: Any = "global", check_input_liveness: bool = False
    ) -> None:
        if capture_error_mode not in (*_MODES, "default"):
            raise RuntimeError(f"Unknown capture error mode. Expected one of {_MODES}, got {capture_error_mode}")
        torch.cuda._lazy_init()
        super().capture_begin(pool, capture_error_mode, check_input_liveness)
        for generator in self._generators:
            _C.admit_to_capture(generator)

    def register_generator_state(self, generator: torch.Generator) -> None:
        self._generators.append(generator.graphsafe_get_state())

    def capture_end_pre(self) -> None:
        super().capture_end()

    def capture_end_post(self) -> None:
        """capture_end_pre() has left nothing to do."""

    def pools(self) -> list[tuple[int, int]]:
        return [self.pool()]

    _retain_pool = refusal("A graph with several pools")
    raw_cuda_graph_exec = refusal("A graph's handle")
    begin_capture_to_if_node = end_capture_to_conditional_node = refusal("A conditional node in a graph")
    get_currently_capturing_graph = staticmethod(refusal("A conditional node in a graph"))


def _is_capturing() -> bool:
    return _api.is_initialized() and _api.is_current_stream_capturing()


def install() -> None:
    patch.add(
        torch._C,
        _CUDAGraph=_CUDAGraph,
        _graph_pool_handle=_api.graph_pool_handle,
        _cuda_isCurrentStreamCapturing=_is_capturing,
    )
