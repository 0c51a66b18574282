"""Row kernels that are written in Python: traced into a graph, turned into C++, and made an operator."""
