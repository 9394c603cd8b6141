"""PyTorch's inference: from decoded samples on the host to the answers there."""
