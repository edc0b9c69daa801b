"""The query service: the gRPC API that people use."""
