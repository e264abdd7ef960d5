"""The functions of NVIDIA's runtime that CuTe's host code calls, for a dry run. Python needs only the file's path."""
