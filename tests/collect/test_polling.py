"""The reading thread, over sensors that misbehave."""

import re
import threading
import time

import pytest

from comppow.collect.sampler import polling
from comppow.collect.sampler.channel import Channel
from comppow.collect.sampler.polling import Poller
from comppow.core.errors import DeviceError
from comppow.core.gpu import SensorInfo
from comppow.devices.interfaces import Reading
from tests.rigs.waiting import until


class Meter:
    info = SensorInfo(source="meter")

    def __init__(self, before=lambda: None):
        self.before = before
        self.reads = 0

    def read(self):
        self.before()
        self.reads += 1
        return Reading(time.time_ns(), None, {"total_j": self.reads})


@pytest.fixture
def poll():
    pollers = []

    def start(rate_hz, *openers):
        pollers.append(poller := Poller(rate_hz))
        poller.channels += map(Channel, openers)
        poller.sample_now()
        return poller

    yield start
    for poller in pollers:
        poller.stop()


def test_a_slow_gpu_is_read_less_often_and_the_others_are_not(poll):
    slow, quick = Meter(lambda: time.sleep(0.002)), Meter()
    channels = poll(1000, lambda: slow, lambda: quick).channels

    until(lambda: channels[0].stride >= 8 and channels[0].notes)
    assert re.search(r"backed off from 1000 Hz to (200|100|50|20) Hz", channels[0].notes["slow"])
    before = slow.reads, quick.reads
    until(lambda: quick.reads > before[1] + 200)
    assert slow.reads - before[0] < (quick.reads - before[1]) / 6
    slow.before = lambda: None
    until(lambda: channels[0].stride == 1)


def test_a_read_that_hangs_stops_only_its_own_gpu(poll, monkeypatch):
    monkeypatch.setattr(polling, "HUNG_AFTER_S", 0.3)
    answer = threading.Event()
    stuck, quick = Meter(), Meter()
    poller = poll(200, lambda: stuck, lambda: quick)
    stuck.before = answer.wait

    poller.sample_now()
    reads = stuck.reads, quick.reads
    until(lambda: quick.reads > reads[1] + 10)
    assert "no answer" in poller.channels[0].notes["hung"]
    assert poller.channels[0].batches[-1].signals == {}
    answer.set()
    until(lambda: stuck.reads > reads[0] + 10)


def test_a_sensor_that_will_not_open_leaves_blank_rows_and_is_tried_again(poll, monkeypatch):
    monkeypatch.setattr("comppow.collect.sampler.channel.REOPEN_EVERY_S", 0.1)
    meters = []

    def open_sensor():
        if not meters:
            raise DeviceError("Permission denied.")
        return meters[0]

    (channel,) = poll(100, open_sensor).channels
    assert (channel.notes, channel.batches[0].signals) == ({"failure": "Permission denied."}, {})
    meters.append(Meter())
    until(lambda: meters[0].reads)


def test_an_unexpected_error_in_one_library_spares_the_rest(poll):
    quick = Meter()
    poller = poll(200, lambda: Meter(lambda: {}["N/A"]), lambda: quick)
    until(lambda: quick.reads > 20)
    assert "N/A" in poller.channels[0].notes["failure"]


def test_a_library_that_is_slow_to_start_is_not_taken_for_a_hung_read(poll, monkeypatch):
    monkeypatch.setattr(polling, "HUNG_AFTER_S", 0.3)
    (channel,) = poll(10, lambda: time.sleep(0.6) or Meter()).channels
    assert (channel.notes, "total_j" in channel.batches[0].signals) == ({}, True)
