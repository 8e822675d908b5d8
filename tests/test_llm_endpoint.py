"""Labelling through a mock server that fails as real ones do."""

import logging
import math
import subprocess
import sys
import threading
import time
import traceback

import pytest
from mock_llm import MockLLM, completion, failure

from lg_cotrain.errors import InputError
from lg_cotrain.llm.endpoint import Endpoint
from lg_cotrain.llm.labeler import Labeler
from lg_cotrain.llm.pilot import pilot

CLASSES = ["billing", "delivery"]
TEXTS = [f"ticket {n}" for n in range(50)]
KEY = "sk-test-0123456789"
OK = completion("billing")


@pytest.fixture
def server():
    with MockLLM() as mock:
        yield mock


@pytest.fixture
def labeler(server, tmp_path):
    def make(**settings):
        endpoint = Endpoint("m", server.url, **{"retries": 2} | settings)
        return Labeler(
            endpoint, CLASSES, prompt="{text}", cache=tmp_path, progress=False
        )

    return make


def test_concurrent_replies_keep_their_rows_and_give_scores(server, labeler, capfd):
    together = threading.Barrier(4, timeout=30)

    def script(text, body):
        n = int(text.split()[1])
        if n:
            together.wait()
        word, other = CLASSES[n % 2], CLASSES[1 - n % 2]
        return completion(word, logprobs={word: math.log(0.6), other: math.log(0.2)})

    server.script = script
    table = labeler(concurrency=4).label(TEXTS[:9])
    assert table["label"].tolist() == (CLASSES * 5)[:9]
    assert table["score_billing"].tolist() == ([0.75, 0.25] * 5)[:9]
    assert all(body["store"] is False for _, body, _ in server.requests)
    assert capfd.readouterr() == ("", "")


def test_a_preview_sends_nothing(server, labeler):
    assert labeler().preview("x" * 5000) == "x" * 509 + " ... " + "x" * 509
    assert server.url in labeler().destination
    assert not server.requests


def test_a_rate_limit_waits_as_told_whatever_its_wording(server, labeler):
    arrivals = []

    def script(text, body):
        arrivals.append(time.monotonic())
        limited = failure(429, "Exceeded your quota.", headers={"Retry-After": "1"})
        return limited if len(arrivals) == 1 else OK

    server.script = script
    assert labeler().label(TEXTS[:1])["status"].tolist() == ["ok"]
    assert arrivals[1] - arrivals[0] >= 1  # the client's own back-off is 0.5 at most


@pytest.mark.parametrize(
    ("response", "attempts"),
    [
        (failure(500), 3),
        (failure(400, "Too long.", "context_length_exceeded"), 1),
        (failure(403, "Flagged."), 1),
        ((200, b"<html>Sign in</html>", {"Content-Type": "text/html"}), 1),
        ((200, b"\xff{", {}), 1),
        ((200, {"choices": []}, {}), 1),
        (completion(["odd"]), 1),
    ],
)
def test_one_bad_row_costs_one_row_and_is_not_cached(
    server, labeler, response, attempts
):
    server.script = lambda text, body: response if text == TEXTS[2] else OK
    with pytest.warns(UserWarning, match="1 texts have no label"):
        table = labeler().label(TEXTS[:5])
    assert table["status"].tolist() == ["ok", "ok", "error", "ok", "ok"]
    assert server.url in table["answer"][2]
    assert server.asked.count(TEXTS[2]) == attempts
    assert labeler().uncached(TEXTS[:5]) == [(TEXTS[2],)]


def test_a_hung_request_times_out(server, labeler):
    def script(text, body):
        if text == TEXTS[1]:
            server.closing.wait()
        return OK

    server.script = script
    with pytest.warns(UserWarning, match="timed out"):
        table = labeler(timeout=2, retries=0).label(TEXTS[:3])
    assert table["status"].tolist() == ["ok", "error", "ok"]


@pytest.mark.parametrize(
    ("response", "cause"),
    [
        (failure(401, f"Incorrect API key: {KEY[:12]}***"), "API key"),
        (failure(404, f"No model for {KEY}"), "no such model"),
        (failure(429, code="insufficient_quota"), "credit is spent"),
        (failure(429, headers={"Retry-After": "3600"}), "rate limit"),
    ],
)
def test_a_hopeless_failure_costs_one_request(server, labeler, response, cause):
    server.script = lambda text, body: response
    with pytest.raises(InputError, match=cause) as caught:
        labeler(api_key=KEY).label(TEXTS)
    assert KEY[:12] not in "".join(traceback.format_exception(caught.value))
    assert len(server.requests) == 1
    assert len(labeler().uncached(TEXTS)) == len(TEXTS)


@pytest.mark.parametrize(
    "response", [failure(429, code="insufficient_quota"), failure(503)]
)
def test_a_failure_midway_stops_and_resumes(server, labeler, response):
    server.script = lambda text, body: OK if text in TEXTS[:10] else response
    with pytest.raises(InputError):
        labeler(concurrency=2).label(TEXTS)
    assert TEXTS[-1] not in server.asked
    server.script = lambda text, body: OK
    table = labeler().label(TEXTS)
    assert (set(table["status"]), table.attrs["asked"]) == ({"ok"}, 40)


def test_a_server_that_is_down_stops_the_job(server, labeler):
    server.shutdown()
    server.server_close()
    with pytest.raises(InputError, match="Connection error"):
        labeler(retries=0).label(TEXTS)


def test_garbage_abstains_and_nothing_but_garbage_aborts(server, labeler):
    server.script = lambda text, body: OK if text == "real" else completion("Bananas!")
    with pytest.raises(InputError, match=r"no usable label.*Bananas"):
        labeler(concurrency=2).label(TEXTS)
    assert len(server.requests) <= 22
    table = labeler().label(["real", TEXTS[0]])
    assert table["status"].tolist() == ["ok", "abstained"]


def test_the_key_reaches_the_server_and_nothing_else(server, labeler, tmp_path, caplog):
    server.script = lambda text, body: completion(f"billing {KEY}")
    keyed = labeler(api_key=KEY)
    with caplog.at_level(logging.DEBUG):
        table = keyed.label(TEXTS[:1])
    assert server.requests[0][2]["Authorization"] == f"Bearer {KEY}"
    (cache,) = tmp_path.iterdir()
    assert KEY not in f"{keyed!r} {table.to_csv()} {cache.read_text()} {caplog.text}"


def test_openai_credentials_stay_away_from_other_hosts(server, labeler, monkeypatch):
    for name in ["OPENAI_API_KEY", "OPENAI_ADMIN_KEY", "OPENAI_ORG_ID"]:
        monkeypatch.setenv(name, KEY)
    monkeypatch.setenv("OPENAI_PROJECT_ID", KEY)
    labeler().label(TEXTS[:1])
    assert KEY not in str(server.requests[0][2])


def test_neither_a_redirect_nor_a_proxy_diverts_the_text(server, labeler, monkeypatch):
    with MockLLM() as other:
        monkeypatch.setenv("http_proxy", other.url.removesuffix("/v1"))
        monkeypatch.setenv("no_proxy", "")
        server.script = lambda text, body: (307, b"", {"Location": other.url})
        with pytest.raises(InputError, match="307"):
            labeler().label(TEXTS)
        assert not other.requests


def test_refused_parameters_are_adapted_once_and_recorded(server, labeler):
    def script(text, body):
        for name in ["max_tokens", "temperature", "logprobs"]:
            if name in body:
                return failure(400, f"Unsupported parameter: '{name}'.")
        return OK

    server.script = script
    table = labeler().label(TEXTS[:5])
    assert set(table["status"]) == {"ok"}
    assert len(server.requests) == 3 + 5
    assert "max_completion_tokens" in table.attrs["notes"][0]


def test_one_long_row_does_not_change_the_request_for_the_rest(server, labeler):
    too_long = failure(400, "The prompt and max_tokens exceed the context.")
    server.script = lambda text, body: too_long if text == TEXTS[0] else OK
    with pytest.warns(UserWarning, match="exceed the context"):
        labeler().label(TEXTS[:2])
    assert "max_tokens" in server.requests[-1][1]


def test_reasoning_is_switched_off_or_the_pilot_names_the_remedy(server, labeler):
    thought = completion(None, finish_reason="length")
    server.script = lambda text, body: thought
    with pytest.raises(InputError, match=r"reasoning.*max_answer_tokens"):
        pilot(labeler(), [], [], TEXTS)
    server.script = lambda text, body: OK if "reasoning_effort" in body else thought
    assert "'reasoning_effort': 'none'" in str(pilot(labeler(), [], [], TEXTS[:2]))


def test_after_a_kill_only_the_missing_rows_are_asked(server, labeler, tmp_path):
    at_40_percent = threading.Event()

    def script(text, body):
        if text == TEXTS[20]:
            at_40_percent.set()
            server.closing.wait()
        return OK

    server.script = script
    program = f"""
from lg_cotrain.llm.endpoint import Endpoint
from lg_cotrain.llm.labeler import Labeler
llm = Endpoint("m", {server.url!r}, concurrency=1)
Labeler(llm, {CLASSES}, prompt="{{text}}", cache={str(tmp_path)!r}).label({TEXTS})
"""
    with subprocess.Popen([sys.executable, "-c", program]) as job:
        at_40_percent.wait(120)
        job.kill()
    (cache,) = tmp_path.glob("*.jsonl")
    cache.write_bytes(cache.read_bytes()[:-9])
    server.requests.clear()
    server.script = lambda text, body: OK
    assert set(labeler().label(TEXTS)["status"]) == {"ok"}
    assert sorted(server.asked) == TEXTS[19:]
    assert not labeler().uncached(TEXTS)
