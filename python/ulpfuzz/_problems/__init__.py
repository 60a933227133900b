"""Targets whose op is a PyTorch reference and a maker of its inputs. docs/references.md is the manual."""
