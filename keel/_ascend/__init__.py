"""Stands for CANN's folder under ``--npu``: ASCEND_HOME_PATH names it, and its ``bin`` is on the PATH."""

CANN_VERSION = "8.5.0"
DRIVER_VERSION = "25.5.0"
