"""Where Keel's types are not those that OpInfo lists for CUDA, and why."""

# Parts of names. These entries test kernels that are compiled at run time.
LEFT_OUT = ("jiterator", "cutedsl", "triton_optimized")

_IGNORE_THE_TYPE = "Its samples are the same for every type."
_NOT_ON_CUDA = "OpInfo lists types, but CUDA has no kernel."

EXCEPTIONS = {
    "broadcast_shapes": _IGNORE_THE_TYPE,
    "torch._scaled_mm": _IGNORE_THE_TYPE,
    "torch._scaled_mm_v2": _IGNORE_THE_TYPE,
    "nn.functional.silu.complex": "It lists only the types that the plain entry does not.",
    "sparse.mm.reduce": _NOT_ON_CUDA,
    "torch.ops.aten._scaled_dot_product_flash_attention_for_cpu": _NOT_ON_CUDA,
    "torch.ops.aten._flash_attention_forward": "OpInfo lists float16 below capability 8.0, where CUDA refuses it.",
    "to_sparse": "Its complex samples ask for a gradient, which every device refuses.",
    "sparse.sampled_addmm": "Keel lacks the 16-bit types, which CUDA has from PyTorch 2.14.",
}
