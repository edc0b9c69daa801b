"""The wing-image service: takes microscope photos over gRPC and HTTP, and identifies them."""
