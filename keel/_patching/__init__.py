"""The one way in which Keel changes PyTorch, Triton, Python or a library: see ``patch``.

It needs no PyTorch, since a run patches some modules before the program imports that.
"""
