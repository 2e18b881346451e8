def version() -> None:
    """Returns None, as torch_npu does."""
