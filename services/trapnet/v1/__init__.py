"""Generated from `proto/trapnet/v1` by `make protos`."""
