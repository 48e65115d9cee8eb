"""Reading in rounds, which only a crowd of busy streams gets."""

import socket
from contextlib import ExitStack, closing

import pytest
import trio
import trio.testing

from gateway.poller import Poller
from gateway.turns import LARGE, breathe


@pytest.mark.parametrize(
    ("streams", "backlog", "waits"), [(2, False, False), (60, False, True), (60, True, False)]
)
async def test_only_a_busy_crowd_without_a_backlog_waits_for_the_next_round(
    mock_clock, streams, backlog, waits
):
    got = []
    with ExitStack() as held:
        poller = held.enter_context(closing(Poller(interval=60)))
        pairs = [[held.enter_context(end) for end in socket.socketpair()] for _ in range(streams)]
        for ours, _ in pairs:
            poller.watch(ours, lambda ours=ours: bool(got.append(ours.recv(9))) or backlog)
        async with trio.open_nursery() as nursery:
            nursery.start_soon(poller.run)
            for data in (b"first", b"second"):
                for _, theirs in pairs[:2]:
                    theirs.send(data)
                await trio.testing.wait_all_tasks_blocked(0.01)
            assert got == [b"first"] * 2 + [b"second"] * (0 if waits else 2)
            mock_clock.jump(60)
            await trio.testing.wait_all_tasks_blocked(0.01)
            assert got == [b"first"] * 2 + [b"second"] * 2
            nursery.cancel_scope.cancel()


async def test_a_socket_is_read_between_any_two_passes_over_a_large_request():
    got = []
    ours, theirs = socket.socketpair()
    with ours, theirs, closing(Poller()) as poller:
        poller.watch(ours, lambda: bool(got.append(ours.recv(99))))
        async with trio.open_nursery() as nursery:
            nursery.start_soon(poller.run)
            for number in range(1, 30):
                await trio.testing.wait_all_tasks_blocked()
                theirs.send(b"token")
                await breathe(LARGE + 1)
                assert len(got) == number
            nursery.cancel_scope.cancel()
