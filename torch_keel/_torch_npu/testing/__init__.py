"""The test helpers of ``torch_npu.testing``, for test suites that are written with them."""
