"""One module for each device type that Keel can be. Its ``install()`` gives PyTorch's Python that device."""
