import pytest

from nextbest import InvalidInput, Maximize, Real, Study
from nextbest.web import create_app
from nextbest.web.server import MAX_REQUEST_BYTES


@pytest.fixture
def study():
    return Study({"secret name": Real(0, 1)}, Maximize("y"), seed=0)


def test_nothing_is_served_without_the_token(study, connect):
    client = connect(study, title="secret title")
    paths = [*client.get("/openapi.json").json()["paths"], "/", "/openapi.json", "/page/study", "/nowhere"]
    right = client.headers.pop("Authorization")
    token = right.split()[1]
    for wrong in [None, "Bearer", right[:-1], right + "x", f"Basic {token}", token, b"Bearer \xe9"]:
        for path in paths:
            for method in ("GET", "POST"):
                headers = {"Authorization": wrong} if wrong else {}
                response = client.request(method, path, headers=headers, params={"token": token}, json={})
                assert response.status_code == 401
                assert "secret" not in response.text
    assert not study.trials


def test_other_origins_are_refused_even_with_the_token(study, connect):
    client = connect(study)
    own = str(client.base_url).rstrip("/")
    for origin in ["http://other.example", "null", "http://127.0.0.1:1", f"{own}.other.example"]:
        for method in ("POST", "OPTIONS"):
            response = client.request(method, "/api/ask", headers={"Origin": origin})
            assert response.status_code == 403
            assert "access-control-allow-origin" not in response.headers
    assert not study.trials
    assert client.post("/api/ask", headers={"Origin": own}).status_code == 200


@pytest.mark.parametrize(
    ("options", "accepted"),
    [
        ({}, []),
        ({"hosts": ["Lab.example"]}, ["lab.example:80"]),
        ({"any_address": True}, ["192.0.2.7:8000"]),
    ],
)
def test_only_its_own_names_are_answered(study, connect, options, accepted):
    client, own = connect(study, **options), ["localhost:9", "127.0.0.1", "[::1]:8000"]
    others = ["lab.example:80", "192.0.2.7:8000", "localhost.other.example", "localhost:1@other.example", ""]
    statuses = {host: client.get("/api/trials", headers={"Host": host}).status_code for host in own + others}
    assert statuses == {host: 200 if host in own + accepted else 403 for host in statuses}


def test_a_large_request_is_refused_whether_or_not_it_declares_its_size(study, connect):
    client = connect(study)
    body = b" " * MAX_REQUEST_BYTES + b"{}"
    for content in (body, iter([body])):
        response = client.post("/api/ask", content=content, headers={"Content-Type": "application/json"})
        assert response.status_code == 413
    assert not study.trials


def test_every_reply_has_a_strict_policy(study, connect):
    client = connect(study)
    for response in [client.get("/"), client.get("/nowhere"), client.get("/", headers={"Authorization": ""})]:
        policy = response.headers["Content-Security-Policy"]
        assert "default-src 'none'" in policy
        assert "frame-ancestors 'none'" in policy
        assert "unsafe" not in policy
        assert response.headers["Cache-Control"] == "no-store"


@pytest.mark.parametrize("token", ["", None, "two words", "naïve", "line\n"])
def test_a_token_must_fit_in_a_header(study, token):
    with pytest.raises(InvalidInput, match="token"):
        create_app(study, token)
