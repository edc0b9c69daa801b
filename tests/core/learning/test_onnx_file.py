import numpy as np
import onnx
import pytest
from onnx import helper, numpy_helper

from trapnet.core.errors import BadInput
from trapnet.core.learning import onnx_file
from trapnet.core.learning.onnx_file import open_session, read_metadata, with_metadata


def doubler():
    x, y = (helper.make_tensor_value_info(name, onnx.TensorProto.FLOAT, [500]) for name in "xy")
    two = numpy_helper.from_array(np.full(500, 2, np.float32), "two")
    graph = helper.make_graph([helper.make_node("Mul", ["x", "two"], ["y"])], "doubler", [x], [y], [two])
    return helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)], ir_version=8)


def test_metadata_comes_back_as_plain_json():
    session = open_session(with_metadata(doubler(), "toy", {"name": "ñ", "score": float("nan")}))
    assert read_metadata(session, "toy") == {"name": "ñ", "score": None}
    assert session.run(None, {"x": np.ones(500, np.float32)})[0][0] == 2


@pytest.mark.parametrize(
    "data", [b"", b"RIFF" * 50, doubler().SerializeToString()[:-30]], ids=["empty", "other", "cut"]
)
def test_other_files_are_refused(data):
    with pytest.raises(BadInput, match="not an ONNX model"):
        open_session(data)


def test_a_foreign_model_is_refused():
    with pytest.raises(BadInput, match="no trapnet metadata"):
        read_metadata(open_session(doubler().SerializeToString()), "toy")


def test_a_later_format_is_refused(monkeypatch):
    with monkeypatch.context() as later:
        later.setattr(onnx_file, "FORMAT_VERSION", 99)
        data = with_metadata(doubler(), "toy", {})
    with pytest.raises(BadInput, match="upgrade trapnet"):
        read_metadata(open_session(data), "toy")


def test_weights_in_another_file_are_not_read(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    onnx.save(doubler(), "model.onnx", save_as_external_data=True, location="weights", size_threshold=0)
    with pytest.raises(BadInput, match="other files"):
        open_session((tmp_path / "model.onnx").read_bytes())
