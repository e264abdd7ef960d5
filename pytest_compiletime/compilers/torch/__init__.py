"""PyTorch: the adapter for torch.compile, and its GPU tensors in a dry run."""
