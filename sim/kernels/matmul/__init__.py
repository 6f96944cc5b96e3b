"""The fused matmul, reconstructed from its tiling struct and its published relatives."""
