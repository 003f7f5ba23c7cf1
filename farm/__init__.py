"""The release farm for CUDA software."""
