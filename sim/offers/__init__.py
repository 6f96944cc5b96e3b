"""What a kernel may offer besides its program. Each offer has a default that suits any kernel."""
