import os
from pathlib import Path

import pytest
from hypothesis import settings

settings.register_profile("seeded", derandomize=True, max_examples=40, deadline=None, database=None)
settings.load_profile("seeded")


@pytest.fixture(scope="session")
def reference_data():
    """Real recordings and photos, whose licences keep them out of this repository."""
    folder = Path(os.environ.get("TRAPNET_REFERENCE_DATA", Path(__file__).parents[2] / "shared/data"))
    if not folder.is_dir():
        pytest.skip(f"no reference data at {folder}; set TRAPNET_REFERENCE_DATA")
    return folder.resolve()
