"""The model that a new installation starts with."""

from importlib.resources import files


def starter_model() -> bytes:
    """The starter's model file, as `bayes.build_starter` builds it.

    It ships built, so that its hash is the same on every machine and nothing need import the ONNX compiler.
    """
    return files(__package__).joinpath("starter.onnx").read_bytes()
