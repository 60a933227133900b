"""How a kernel and its reference are called. A repro gets a copy, so this uses nothing else of ulpfuzz."""
