"""The manual, and the scripts that make its tables and pictures."""
