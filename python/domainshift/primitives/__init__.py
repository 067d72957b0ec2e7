"""Checked, typed wrappers of the C++ kernels: the only importer of `_core`.

The names that `domainshift` exports check their input. The rest take checked matrices.
"""
