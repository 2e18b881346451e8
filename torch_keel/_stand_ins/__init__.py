"""Stand-ins for libraries that ship only GPU binaries. They give real values, and allocate as the CUDA code does.

``keel._run.packages`` gives those that are packages their names. The kernels are operators in ``src/torch/ops``.
"""
