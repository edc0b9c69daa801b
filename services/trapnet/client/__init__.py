"""A typed Python client. Its requests and answers are the messages of `trapnet.v1`."""

from trapnet.client.client import Client

__all__ = ["Client"]
