"""How runs end: stops, deadlines, abandonment and expiry; and what does not end them."""

import time

import pytest

from tests.e2e.scripts import (
    assert_completed,
    assert_failed,
    assert_refused,
    chat,
    counts,
    ending,
    held,
    is_number,
    stalls,
)
from tests.support import Gateway, numbered_text, text_of, wait_until


@pytest.fixture(scope="module")
def settings(module_upstream):
    url = module_upstream.url
    stop = f"{url}/stop?conversationId={{conversationId}}"
    return {
        "server": {"heartbeat": 0.1},
        "upstreams": {
            "chat": chat(url),
            "stoppable": chat(url, cancel_url=stop, cancel_method="DELETE"),
            "impatient": chat(url, idle_timeout=0.5),
            "watched": chat(url, abandon_after=0.5),
        },
    }


def test_a_stop_closes_the_upstream_connection_within_100_ms(client, upstream):
    upstream.route("/chat", stalls)

    def stop_once():
        stream = client.start("chat")
        stream.until(is_number(2))
        asked_at = time.monotonic()
        client.cancel(stream.run_id)
        assert ending(stream.finish())["status"] == "cancelled"
        assert text_of(stream.frames) == "0 1 2 "
        return upstream.calls[-1].wait_closed() - asked_at

    # The median, because a busy machine can hold any one attempt up.
    assert sorted(stop_once() for _ in range(7))[3] < 0.1


def test_a_stop_before_the_upstream_has_answered_closes_its_connection(client, upstream):
    upstream.route("/chat", lambda call: call.stall())
    stream = client.start("chat")
    call = upstream.wait_for_call()
    client.cancel(stream.run_id)
    call.wait_closed()
    assert ending(stream.finish())["status"] == "cancelled"


def test_a_disconnect_is_not_a_stop(gateway, client, upstream, gate):
    upstream.route("/chat", held(gate))
    with client.start("chat") as stream:
        cursor = stream.until(is_number(2)).id
    wait_until(lambda: gateway.metrics()["runwire_readers"] == 0, "the disconnect to be noticed")
    assert upstream.calls[0].closed_at is None

    gate.set()
    assert client.wait_for_end(stream.run_id)["status"] == "completed"
    assert_completed(client.follow(stream.run_id, cursor).finish(), "3 4 5 ")


def test_cancel_can_be_repeated_and_never_changes_an_ending(client, upstream):
    upstream.route("/chat", stalls)
    live = client.submit("chat").json()["run_id"]
    assert [client.cancel(live)["status"] for _ in range(3)] == ["cancelled"] * 3
    assert ending(client.follow(live).finish())["status"] == "cancelled"

    upstream.route("/chat", counts(1))
    completed = client.start("chat").finish()[0].json["run_id"]
    assert client.cancel(completed)["status"] == "completed"


def test_a_stop_calls_the_chats_cancel_url_once(client, upstream):
    upstream.route("/chat", stalls)
    upstream.route("/stop", lambda call: call.respond({}))
    with client.start("stoppable", {"conversationId": "a&b=c/d"}) as stream:
        stream.until("text")
    client.cancel(stream.run_id)
    client.cancel(stream.run_id)
    stop = upstream.wait_for_call("/stop")
    assert (stop.method, stop.query) == ("DELETE", {"conversationId": "a&b=c/d"})
    assert len(upstream.calls_to("/stop")) == 1


def test_a_cancel_that_the_upstream_refused_is_recorded(client, upstream):
    upstream.route("/chat", stalls)
    upstream.route("/stop", lambda call: call.respond({"error": "too late to stop"}, 409))
    with client.start("stoppable", {"conversationId": "c"}) as stream:
        stream.until("text")
    assert client.cancel(stream.run_id)["status"] == "cancelled"
    assert "409" in client.status(stream.run_id)["cancel_error"]


def test_heartbeats_come_before_the_upstream_answers_and_in_its_silences(client, upstream, gate):
    @upstream.route("/chat")
    def answer(call):
        call.wait(gate)
        stalls(call)

    with client.start("chat") as stream:
        stream.until_comments(2)
        gate.set()
        stream.until(is_number(2))
        stream.until_comments(stream.raw.count(b"\n:") + 2)
    client.cancel(stream.run_id)


def test_an_upstream_that_sends_only_comments_times_out(client, upstream):
    @upstream.route("/chat")
    def answer(call):
        call.numbered(2)
        while True:
            call.send(b": still here\n\n")
            call.pause(0.05)

    message = assert_failed(client.start("impatient").finish(), "upstream_timeout", "0 1 ")
    assert "idle_timeout" in message
    upstream.calls[0].wait_closed()


def test_an_upstream_that_never_answers_times_out(client, upstream):
    upstream.route("/chat", lambda call: call.stall())
    assert_failed(client.start("impatient").finish(), "upstream_timeout")


def test_each_event_renews_the_idle_timeout(client, upstream):
    upstream.route("/chat", counts(30, interval=0.025))
    assert_completed(client.start("impatient").finish(), numbered_text(30))


def test_a_run_is_abandoned_only_once_it_has_no_reader(client, upstream):
    upstream.route("/chat", stalls)
    with client.start("watched") as stream:
        stream.until_comments(8)  # longer than abandon_after
        assert client.status(stream.run_id)["status"] == "running"
    upstream.calls[0].wait_closed()
    complete = ending(client.follow(stream.run_id).finish())
    assert (complete["status"], complete["reason"]) == ("cancelled", "abandoned")


def test_a_live_run_outlasts_the_ttl_ends_at_max_duration_and_then_expires(
    mode, settings, upstream
):
    upstream.route("/chat", stalls)
    with Gateway(settings | {"runs": {"ttl": 0.4, "max_duration": 0.8}}, mode) as gateway:
        client = gateway.client
        stream = client.start("chat", key="k")
        assert "max_duration" in assert_failed(stream.finish(), "upstream_timeout", "0 1 2 ")
        upstream.calls[0].wait_closed()

        wait_until(lambda: client.get(f"/v1/runs/{stream.run_id}").is_error, "the run to expire")
        assert_refused(client.follow(stream.run_id, stream.frames[1].id).response, 410)
        assert client.get("/v1/runs").json()["runs"] == []
        if mode != "redis":  # there a node keeps its copy of a log for some seconds more
            assert gateway.metrics()["runwire_stored_bytes"] == 0


def test_sigterm_lets_live_runs_finish_and_ends_the_rest_with_a_notice(
    mode, settings, upstream, gate
):
    with Gateway(settings | {"server": {"drain": 1.5}}, mode) as gateway:
        client = gateway.client
        upstream.route("/chat", lambda call: (stalls if call.json else held(gate))(call))
        quick, slow = client.start("chat"), client.start("chat", {"slow": True})
        quick.until("text")
        slow.until("text")

        gateway.terminate()
        wait_until(lambda: client.get("/readyz").status_code == 503, "readiness to fail")
        assert_refused(client.submit("chat"), 503)
        gate.set()
        assert_completed(quick.finish(), numbered_text(6))
        assert_failed(slow.finish(), "shutdown", "0 1 2 ")
        assert gateway.wait() == 0
