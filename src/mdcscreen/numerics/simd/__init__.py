"""SIMD types and intrinsics: the only code that uses the private interfaces of Numba and LLVM."""
