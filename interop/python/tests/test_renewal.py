from datetime import timedelta

import pytest
from azure.servicebus.exceptions import (
    AutoLockRenewFailed,
    AutoLockRenewTimeout,
    MessageLockLostError,
    SessionLockLostError,
)
from steps import LOCK, PAST_LOCK, eventually, receive_one, send

# AutoLockRenewer acts when ten seconds of real time are left, which the host's clock cannot bring closer.
NEARLY_DUE = timedelta(seconds=12)


class Held:
    """A received message, and whichever lock protects it: its own or its session's."""

    def __init__(self, host, client, sessions, lock_duration, renewer=None):
        self.queue = host.queue(LockDuration=lock_duration, RequiresSession=sessions)
        session_id = "s" if sessions else None
        send(client, self.queue, "a", session_id=session_id)
        self.receiver = client.get_queue_receiver(self.queue, session_id=session_id, auto_lock_renewer=renewer)
        self.message = receive_one(self.receiver)
        self.lock = self.receiver.session if sessions else self.message
        self.lost_error = SessionLockLostError if sessions else MessageLockLostError

    def renew(self):
        return self.lock.renew_lock() if self.receiver.session else self.receiver.renew_message_lock(self.message)

    def complete(self):
        self.receiver.complete_message(self.message)


@pytest.fixture(params=[False, True], ids=["message", "session"])
def sessions(request):
    return request.param


def test_renewed_lock_outlives_its_first_term(host, client, sessions):
    held = Held(host, client, sessions, LOCK)
    for _ in range(3):
        host.advance(LOCK / 2)
        before = held.lock.locked_until_utc
        assert held.renew() > before - timedelta(seconds=1)  # the wire rounds times
    held.complete()
    assert host.counts(held.queue) == {}


def test_lost_lock_cannot_be_renewed(host, client, sessions):
    held = Held(host, client, sessions, LOCK)
    host.advance(PAST_LOCK)
    with pytest.raises(held.lost_error):
        held.renew()


def test_lost_lock_cannot_be_settled(host, client, sessions):
    held = Held(host, client, sessions, LOCK)
    host.advance(PAST_LOCK)
    with pytest.raises(held.lost_error):
        held.complete()
    assert host.counts(held.queue) != {}


def test_renewer_keeps_the_lock(host, sdk, client, sessions):
    with sdk.renewer() as renewer:
        held = Held(host, client, sessions, NEARLY_DUE, renewer)
        first_end = held.lock.locked_until_utc
        host.queue(held.queue, LockDuration=LOCK, RequiresSession=sessions)  # so that a renewal stands out
        eventually(lambda: held.lock.locked_until_utc > first_end + LOCK / 2)
        host.advance(2 * NEARLY_DUE)
        held.complete()
    assert held.lock.auto_renew_error is None
    assert host.counts(held.queue) == {}


def test_renewer_reports_a_failure(host, sdk, client, sessions):
    held = Held(host, client, sessions, NEARLY_DUE)
    host.advance(2 * NEARLY_DUE)
    with sdk.renewer() as renewer:
        renewer.register(held.receiver, held.lock)
        error = eventually(lambda: held.lock.auto_renew_error)
    assert isinstance(error, AutoLockRenewFailed)
    assert isinstance(error.inner_exception, held.lost_error)


def test_renewer_reports_its_time_out(host, sdk, client, sessions):
    with sdk.renewer(max_lock_renewal_duration=0.1) as renewer:
        held = Held(host, client, sessions, LOCK, renewer)
        assert isinstance(eventually(lambda: held.lock.auto_renew_error), AutoLockRenewTimeout)
    host.advance(PAST_LOCK)
    with pytest.raises(held.lost_error):
        held.complete()
