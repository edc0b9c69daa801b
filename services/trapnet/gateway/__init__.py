"""The gateway: takes uploads from traps over gRPC and HTTP."""
