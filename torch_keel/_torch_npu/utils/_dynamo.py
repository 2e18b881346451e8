"""Tells ``torch.compile`` about the device's streams and events."""

from types import ModuleType

from torch_keel._patches.compiler import compile_unfused

from .. import npu


def _raw_stream(index: int) -> int:
    return npu.current_stream(index).npu_stream


def _register_backend(registry: ModuleType) -> None:
    registry.register_backend(compile_unfused, "npu")


def _dynamo_register_interface_for_device() -> None:
    from torch._dynamo.device_interface import DeviceInterface, register_interface_for_device

    functions = """
        current_device set_device device_count is_available stream current_stream set_stream synchronize
        get_device_properties is_bf16_supported
    """
    members = {name: staticmethod(getattr(npu, name)) for name in functions.split()}
    members["get_raw_stream"] = staticmethod(_raw_stream)
    classes = {"device": npu.device, "Event": npu.Event, "Stream": npu.Stream}
    register_interface_for_device("npu", type("NpuInterface", (DeviceInterface,), members | classes))
