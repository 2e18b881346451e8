"""Gives PyTorch's Python side the device that Keel acts as. Each target has a module with an ``install()``."""
