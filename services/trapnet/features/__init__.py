"""The feature service: frames in, features out."""
