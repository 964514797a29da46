import re
from pathlib import Path

from pymc_bridge.messages import Code

MANUAL = Path(__file__).parents[1] / "docs" / "messages.md"


def test_every_message_is_explained():
    explained = re.findall(r"^\| (.*?) \|", MANUAL.read_text(), re.MULTILINE)
    assert {code.value for code in Code} <= set(explained)
