"""A finished run: loading it, captioning with it, and testing it."""
