import json

import pytest

from tests.browser.conftest import browser, table, visit  # noqa: F401


@pytest.fixture
def passwords(tmp_path):
    path = tmp_path / "users.json"
    path.write_text(json.dumps({"one": "first secret", "two": "second secret"}))
    return path
