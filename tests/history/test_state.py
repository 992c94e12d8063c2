import json
from dataclasses import dataclass

import numpy as np
import pytest

from nextbest.history.state import State, from_json, to_json


@dataclass(frozen=True, eq=False)
class Nest(State):
    content: object


def test_a_state_comes_back_through_json():
    state = Nest({"array": Nest(np.eye(2) / 3), "rest": (np.int64(1), None, "text", (True,))})
    back = from_json(json.loads(json.dumps(to_json(state))))
    assert (back.content["array"].content == np.eye(2) / 3).all()
    assert back.content["rest"] == (1, None, "text", (True,))


@pytest.mark.parametrize(
    "data", [{"Gone": {}}, {"Nest": {"other": 1}}, {"y": [1.0], "z": {}}, {"y": [1.0]}, {}]
)
def test_what_cannot_be_read_is_dropped(data):
    assert from_json(data) is None
