"""Exact search on an NVIDIA GPU: screen on tensor cores in float16, and confirm in float64.

PyTorch holds the memory and does the sorting, and the kernels are Triton's. docs/gpu.md has the
proof. Only `open_device` imports this package, so nothing else needs either library.
"""
