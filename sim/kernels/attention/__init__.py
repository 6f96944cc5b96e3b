"""The flash-attention kernel LaunchTFA."""
