"""Stands for NVIDIA's driver under ``--gpu``: its ``bin`` is on the PATH."""

DRIVER_VERSION = "580.95.05"
CUDA_VERSION = (13, 0)
