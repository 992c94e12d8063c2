from concurrent.futures import ThreadPoolExecutor

import pytest

from nextbest import Bounded, Categorical, Comparison, Maximize, Minimize, Preference, Real, Study

SPACE = {"x": Real(0, 1), "kind": Categorical(["p", "q"])}


@pytest.fixture
def study():
    return Study(SPACE, Minimize("loss"), seed=0)


@pytest.fixture
def taste():
    return Study(SPACE, Preference(), seed=0)


def test_the_api_suggests_what_python_does(study, connect):
    client, twin = connect(study), Study(SPACE, Minimize("loss"), seed=0)
    assert client.get("/api/best").status_code == 409
    for _ in range(8):
        (trial,) = client.post("/api/ask").json()
        loss = (trial["params"]["x"] - 0.3) ** 2
        told = client.post("/api/tell", json={"id": trial["id"], "result": loss}).json()
        assert told["outcomes"] == {"loss": loss}
        twin.tell(twin.ask(), loss)
    assert study.trials == twin.trials
    best = client.get("/api/best").json()
    assert (best["params"], best["best"][0]["id"]) == (twin.recommend().params, twin.best.id)
    assert client.post("/api/best", json={"fixed": {"x": 0.9}}).json()["params"]["x"] == 0.9


def test_every_end_of_a_trial(connect):
    study = Study(SPACE, [Maximize("gain"), Minimize("cost")], seed=0)
    client = connect(study)
    client.post("/api/ask", json={"count": 3})
    client.post("/api/tell", json={"id": 0, "result": {"gain": 1, "cost": None, "curve": [1, 2]}})
    client.post("/api/tell", json={"id": 1, "failed": "boiled over"})
    client.post("/api/tell", json={"id": 2, "cancelled": "no time"})
    client.post("/api/add", json={"params": {"x": 0.5, "kind": "q"}})
    assert [trial.state for trial in study.trials] == ["done", "failed", "cancelled", "pending"]
    (done,) = client.get("/api/trials", params={"state": "done"}).json()
    assert done["outcomes"] == {"gain": 1, "cost": None, "curve": [1, 2]}
    assert client.get("/api/study").json()["trials"] == {"done": 1, "failed": 1, "cancelled": 1, "pending": 1}


def test_a_request_overrides_the_context(study, connect):
    client = connect(study, fixed={"kind": "q"})
    client.post("/api/ask", json={"fixed": {"x": 0.25}})
    client.post("/api/context", json={"fixed": {"x": 0.75}})
    client.post("/api/ask", json={"count": 2})
    assert study.trials[0].params == {"x": 0.25, "kind": "q"}
    assert {tuple(trial.params.values()) for trial in study.trials[1:]} == {(0.75, "p"), (0.75, "q")}
    client.post("/api/tell", json={"id": 0, "result": 1})
    client.post("/api/context", json={"fixed": {}})
    assert client.get("/api/best").status_code == 200


def test_bad_requests_are_explained_and_change_nothing(study, connect):
    client = connect(study)
    for path, body, status, words in [
        ("ask", '{"count": 0}', 422, "from 1 to"),
        ("ask", '{"count": "2"}', 422, "count should be a valid integer"),
        ("ask", '{"cuont": 2}', 422, "Did you mean 'count'?"),
        ("ask", '{"fixed": {"kind": "\\ud800"}}', 422, "not one of its choices"),
        ("tell", '{"id": 7, "result": 1}', 422, "no trial 7"),
        ("tell", '{"params": {"x": 1, "kind": "p"}, "result": "1,5"}', 422, "must be a number"),
        ("tell", '{"id": 0}', 422, "exactly one of"),
        ("tell", '{"id": 0,', 422, "not JSON"),
        ("tell", "", 422, "is missing"),
        ("tell", "[" * 100_000, 400, "parsing"),
        ("undo", "", 422, "not preferences"),
        ("question", "", 422, "not preferences"),
        ("skip", "", 409, "no open question"),
    ]:
        response = client.post(f"/api/{path}", content=body, headers={"Content-Type": "application/json"})
        assert (response.status_code, words in response.json()["error"]) == (status, True), response.text
    assert "Content-Type" in client.post("/api/ask", content="{}").json()["error"]
    assert not study.trials


def test_simultaneous_retries_ask_once(study, connect):
    client, key = connect(study), {"Idempotency-Key": "a"}
    with ThreadPoolExecutor(6) as pool:
        replies = set(pool.map(lambda _: client.post("/api/ask", headers=key).text, range(6)))
    assert len(replies) == len(study.trials) == 1
    assert "another request" in client.post("/api/ask", headers=key, json={"count": 2}).json()["error"]


def test_a_key_is_kept_with_the_study(connect, tmp_path):
    study = Study(SPACE, Minimize("loss"), storage=tmp_path / "study.db")
    own = {"params": {"x": 0.5, "kind": "p"}, "result": 1}
    for route, body in [("tell", own), ("ask", {}), ("edit", {"id": 0, "params": {"x": 0.25}})]:
        first, second = (
            connect(Study.load(tmp_path / "study.db")).post(
                f"/api/{route}", json=body, headers={"Idempotency-Key": route}
            )
            for _ in range(2)
        )
        assert (first.status_code, first.json()) == (200, second.json())
    assert [trial.state for trial in study.trials] == ["cancelled", "pending", "done"]


def test_a_default_block_goes_only_with_a_first_result(connect):
    study = Study(SPACE, Minimize("loss"), steps=2)
    client, (first, second) = connect(study), study.ask(2)
    for trial, told, block in [
        (first, {"step": 1, "result": 2}, "Sun"),
        (first, {"step": 2, "result": 1}, "Mon"),
        (second, {"result": {"loss": None, "mass": 3}}, "Mon"),
        (second, {"result": 1}, "Tue"),
    ]:
        client.post("/api/tell", json={"id": trial.id, "default_block": block, **told}).raise_for_status()
    assert [(trial.state, trial.block) for trial in study.trials] == [("done", "Mon")] * 2


def test_a_refusal_names_the_outcomes_at_fault(connect):
    study = Study(SPACE, Minimize("loss"), outcomes={"loss": Bounded(0, 1), "mass": Bounded(0, 1)})
    own = {"params": {"x": 0.5, "kind": "p"}, "result": {"loss": 0.5, "mass": ">7"}}
    assert connect(study).post("/api/tell", json=own).json()["outcomes"] == ["mass"]


def test_an_answer_counts_once_unless_it_is_meant_again(taste, connect):
    client, answer = connect(taste), {"prefer": 1, "over": 0}
    assert client.post("/api/question").json() == client.post("/api/question").json()
    assert [client.post("/api/tell", json=answer).status_code for _ in range(2)] == [200, 409]
    assert taste.comparisons == (Comparison(1, (0,)),)
    for _ in range(2):
        assert client.post("/api/tell", json=answer, headers={"Idempotency-Key": "b"}).status_code == 200
    assert client.get("/api/answers").json() == [{"prefer": 1, "over": [0]}] * 2
    assert [each["trial"]["id"] for each in client.get("/api/ranking").json()] == [1, 0]


def test_a_closed_question_takes_nothing_more_even_after_a_restart(taste, connect):
    client = connect(taste)
    first = {"question": client.post("/api/question").json()["question"]}
    client.post("/api/tell", params=first, json={"tie": [0, 1]})
    restarted = connect(taste)
    second = {"question": restarted.post("/api/question").json()["question"]}
    assert restarted.post("/api/tell", params=first, json={"prefer": 0, "over": 1}).status_code == 409
    assert restarted.post("/api/skip", params=first).status_code == 409
    assert restarted.post("/api/undo", params=second).json() == {"tie": [0, 1]}
    assert restarted.post("/api/skip", params=first).json() == {"skipped": [0, 1]}
    assert (taste.comparisons, taste.question) == ((), None)
    assert restarted.post("/api/undo").json() == {"skipped": [0, 1]}


def test_a_question_closes_when_an_option_is_corrected(connect):
    study = Study(SPACE, Preference(outcomes=["taste"]), seed=0)
    for taste in (1, 2):
        study.tell({"x": taste / 2, "kind": "p"}, {"taste": taste})
    client = connect(study)
    tag = {"question": client.post("/api/question").json()["question"]}
    study.tell(0, {"taste": 9}, correct=True)
    assert client.post("/api/tell", params=tag, json={"prefer": 1, "over": 0}).status_code == 409


def test_a_correction_replaces_only_what_it_expects(study, connect):
    client = connect(study)
    seen = client.post("/api/tell", json={"params": {"x": 0.5, "kind": "p"}, "result": 1}).json()
    first, second = (
        client.post("/api/tell", json={"id": 0, "result": loss, "correct": True, "replaces": seen})
        for loss in (2, 3)
    )
    assert (second.status_code, second.json()["trial"]) == (409, first.json())
    assert study.trials[0].outcomes == {"loss": 2}


def test_the_description_names_bodies_and_the_token(study, connect):
    client = connect(study)
    description = client.get("/openapi.json").json()
    tell = description["paths"]["/api/tell"]["post"]
    assert tell["security"] == [{"HTTPBearer": []}]
    assert {each["name"] for each in tell["parameters"]} == {"Idempotency-Key", "question"}
    assert "result" in description["components"]["schemas"]["Telling"]["properties"]
    assert client.get("/docs").status_code == 404


def test_the_description_has_every_key_of_a_trial(connect):
    study = Study(SPACE, Minimize("loss"), steps=2, cost="duration", seed=0)
    study.report(trial := study.ask(), 1, 0.5)
    study.tell(trial, {"loss": "<0.1", "by": "A"}, noise={"loss": 0.1}, duration=3, block="Monday")
    client = connect(study)
    (told,) = client.get("/api/trials").json()
    schema = client.get("/openapi.json").json()["components"]["schemas"]["TrialRecord"]
    assert {"curve", "notes", "duration", "cost"} <= told.keys() <= schema["properties"].keys()
    assert schema["required"] == ["id", "params", "state"]
