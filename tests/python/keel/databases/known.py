"""Every exception to "Keel agrees with the CPU", and every reason to wait, in one place."""

SPARSE = "Every operator on a sparse tensor waits. test_sparse.py has their tests."
ACCUMULATION = "In half precision, PyTorch chooses how it accumulates by the type of device."

# (entry, check): reason. The check is a test's name without "test_", or "*" for all.
EXCEPTIONS = {
    ("sparse.sampled_addmm", "*"): SPARSE,
    ("to_sparse", "*"): SPARSE,
    ("sparse.mm.reduce", "*"): "As on CUDA, it is the CPU's alone.",
    ("nn.functional.linear_cross_entropy.chunked", "results"): ACCUMULATION,
    ("nn.functional.linear_cross_entropy.chunked_none", "results"): ACCUMULATION,
    ("narrow_copy", "errors"): "A bad dimension is an IndexError, as on CUDA. The CPU's own kernel has RuntimeError.",
}

# In half precision the CPU rounds these along the way. Unless they are tiny, Keel rounds once, as a GPU does.
ROUNDED_ONCE = {
    "nn.functional.conv_transpose3d",
    "nn.functional.scaled_dot_product_attention",
    "torch.ops.aten._scaled_dot_product_flash_attention_for_cpu",
}

SHAPE = "The result's shape depends on values."

# The ATen operators that may wait.
WAITS = {
    "aten::_local_scalar_dense": "It returns a value: `item()`, `bool()`, or a check inside a composite operator.",
    "aten::equal": "It returns a value.",
    "aten::copy_": "A blocking copy to or from the CPU.",
    "aten::nonzero": SHAPE,
    "aten::masked_select": SHAPE,
    "aten::index": "With a boolean mask, the result's shape depends on values.",
    "aten::bincount": SHAPE,
    "aten::_unique": SHAPE,
    "aten::_unique2": SHAPE,
    "aten::unique_dim": SHAPE,
    "aten::unique_consecutive": SHAPE,
    "aten::repeat_interleave": "Without `output_size`, the result's shape depends on values.",
    "aten::linalg_lstsq": "The shape of the residuals depends on the matrix's rank.",
    "aten::cholesky": "It raises at once if the matrix is not positive-definite.",
    "aten::_ctc_loss": "With lengths in tensors, the result's shape depends on them.",
}

# The in-place operators that wait when they resize their first argument.
RESIZE_THEMSELVES = {"aten::addbmm_"}
