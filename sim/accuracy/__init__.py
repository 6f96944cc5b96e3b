"""Published board timings, and how close the model comes to them."""
