"""`Graph` to `nn.Module`."""
