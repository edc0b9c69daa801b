from infra.protos import ROOT, generate


def test_the_generated_code_follows_the_protos(tmp_path):
    generate(tmp_path)
    fresh = {path.name: path.read_text() for path in (tmp_path / "trapnet/v1").iterdir()}
    kept = {path.name: path.read_text() for path in (ROOT / "services/trapnet/v1").glob("*_pb2*")}
    assert kept == fresh, "run `make protos`"
