"""Rewrites a kernel's LLVM IR so that it checks its own memory accesses, and compiles it back."""
