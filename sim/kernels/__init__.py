"""Our kernels, a folder for each, and the list of them."""
