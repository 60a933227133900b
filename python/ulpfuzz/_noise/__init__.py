"""The true result of a PyTorch reference, and the errors that rounding explains. See docs/noise.md."""
