"""What the kernels for whole attention layers read: a model's config.json, and the vendor's operators in a profile."""
