"""Adapts parts of PyTorch, Triton and other libraries to Keel.

Every change goes through ``keel._patching.patch``, as do those that ``_targets`` and ``_fit`` make. A library is
patched when the program imports it, and is never imported for that.
"""
