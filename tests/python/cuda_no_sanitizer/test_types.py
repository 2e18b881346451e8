"""Keel takes the types that OpInfo lists for the model, and no others."""

import pytest
import torch
from operators import is_inexact
from samples import tensors_in
from torch.testing._internal.common_dtype import all_types_and_complex_and
from torch.testing._internal.common_methods_invocations import op_db
from type_exceptions import EXCEPTIONS, LEFT_OUT

pytestmark = pytest.mark.filterwarnings("ignore")

TYPES = all_types_and_complex_and(torch.bool, torch.half, torch.bfloat16)
SAMPLES = 6


def entries():
    """Those whose lists are the CPU's are the same for every model, so only an H100 always tries them."""
    is_whole = "H100" in torch.cuda.get_device_name()
    for op in op_db:
        differs = any(types("cuda") != types("cpu") for types in (op.supported_dtypes, op.supported_backward_dtypes))
        if not any(part in op.full_name for part in LEFT_OUT):
            yield pytest.param(op, marks=() if is_whole or differs else pytest.mark.slow)


def failure(op, dtype, backward, is_listed):
    """One refusal shows that a type is not taken, so a type that is not listed gets every sample."""
    try:
        samples = list(op.sample_inputs_func(op, "cuda", dtype, op.supports_autograd and is_inexact(dtype)))
        for sample in samples[:: max(1, len(samples) // SAMPLES) if is_listed else 1]:
            result = op(sample.input, *sample.args, **sample.kwargs)
            outputs = [each for each in tensors_in(sample.output_process_fn_grad(result)) if each.requires_grad]
            if backward:
                torch.autograd.backward(outputs, [output.detach() for output in outputs])
            torch.cuda.synchronize()
    except Exception as error:
        return f"{type(error).__name__}: {error}"
    return None if samples else "no samples"


@pytest.mark.parametrize("op", entries(), ids=lambda op: op.full_name)
def test_the_types_are_cudas(op, record_property):
    forward, backward = op.supported_dtypes("cuda"), op.supported_backward_dtypes("cuda")
    # As in PyTorch's own test of these lists, complex32 counts only where it is listed.
    checks = [(dtype, False, dtype in forward) for dtype in {*TYPES, *({torch.complex32} & forward)}]
    inexact = [dtype for dtype, _, is_listed in checks if is_listed and is_inexact(dtype)]
    checks += [(dtype, True, dtype in backward) for dtype in inexact if op.supports_autograd]
    torch.manual_seed(0)
    differences = {
        f"{dtype}{' backward' * is_backward}": error or "accepted"
        for dtype, is_backward, is_listed in checks
        if bool(error := failure(op, dtype, is_backward, is_listed)) == is_listed
    }
    record_property("checks", (len(checks), len(differences)))
    if differences and op.full_name in EXCEPTIONS:
        pytest.xfail(EXCEPTIONS[op.full_name])
    assert not differences, str(differences)
