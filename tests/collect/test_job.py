import os
import signal
import subprocess
import sys
import termios

import pytest

from comppow.collect.job.launch import run_job, start_job
from comppow.collect.job.log_file import follow_log
from comppow.core.errors import InputError
from tests.rigs.waiting import running, until

WRAPPER = "import sys; from comppow.collect.job.launch import run_job; sys.exit(run_job(sys.argv[1:]))"
COUNTER = """
import signal, sys, time
seen = []
signal.signal(int(sys.argv[1]), lambda *_: seen.append(1))
time.sleep(0.3)
print("ready", flush=True)
while not seen:
    time.sleep(0.01)
time.sleep(0.6)
sys.exit(40 + len(seen))
"""


@pytest.mark.parametrize(("script", "status"), [("exit 0", 0), ("exit 3", 3), ("kill -9 $$", 137)])
def test_the_exit_status_comes_through(script, status):
    assert run_job(["sh", "-c", script]) == status


@pytest.mark.parametrize("send", [os.kill, os.killpg])
@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_a_signal_reaches_the_job_exactly_once(send, number):
    command = [sys.executable, "-c", WRAPPER, sys.executable, "-c", COUNTER, str(int(number))]
    with subprocess.Popen(
        command,
        stdout=subprocess.PIPE,
        start_new_session=True,
        preexec_fn=lambda: signal.signal(number, signal.SIG_DFL),
    ) as wrapper:
        wrapper.stdout.readline()
        send(wrapper.pid, number)
        assert wrapper.wait(60) == 41


def test_lines_are_watched_and_still_pass_through(capfdbinary):
    lines = []
    script = r"printf 'one\n10%%\r20%%\r\n\377'; echo $WORD >&2"
    with start_job(["sh", "-c", script], env={"WORD": "two"}, on_line=lines.append) as job:
        assert job.wait() == 0
    assert sorted(lines) == ["10%", "20%", "one", "two", "\ufffd"]
    assert tuple(capfdbinary.readouterr()) == (b"one\n10%\r20%\r\n\xff", b"two\n")


def test_a_bar_is_read_when_it_is_drawn_and_not_when_it_is_next_redrawn():
    lines = []
    with start_job(["sh", "-c", r"printf '\r1/20'; exec sleep 600"], on_line=lines.append):
        until(lambda: lines)
    assert lines == ["1/20"]


def test_the_job_has_a_terminal_of_our_size_and_our_lines_keep_out_of_its_bar():
    program = r"""
import sys, threading
from comppow.collect.job.launch import start_job
from comppow.collect.job.passthrough import between_lines
drawn = threading.Event()
job = "import os, time; print('\\r', os.isatty(1), os.isatty(2), os.get_terminal_size()[0], end=''); time.sleep(600)"
with start_job([sys.executable, "-c", job], on_line=lambda line: "132" in line and drawn.set()):
    drawn.wait(60)
    between_lines(lambda text: print(text, file=sys.stderr))("ours")
"""
    screen, end = os.openpty()
    termios.tcsetwinsize(end, (40, 132))
    subprocess.run([sys.executable, "-c", program], stdout=end, stderr=end, check=True, timeout=120)
    assert os.read(screen, 1000) == b"\r True True 132\r\nours\r\n"
    os.close(screen)
    os.close(end)


def test_a_log_is_followed_from_its_end_and_across_a_rotation(tmp_path):
    lines, log = [], tmp_path / "slurm-4.out"
    log.write_text("step 1\n")
    with follow_log(log, lines.append):
        with log.open("a") as file:
            file.write("step 2\n\r3/20")
        until(lambda: len(lines) == 2)
        log.rename(tmp_path / "old")
        log.write_text("step 4\n")
    assert lines == ["step 2", "3/20", "step 4"]


@pytest.mark.parametrize(("name", "message"), [("none.log", "No such file"), (".", "not a file")])
def test_a_log_that_cannot_be_followed_is_refused(tmp_path, name, message):
    with pytest.raises(InputError, match=message), follow_log(tmp_path / name, print):
        pass


def test_a_watcher_that_fails_does_not_block_the_job(capfd):
    with start_job(["seq", "100000"], on_line=lambda line: 1 / (line != "5")) as job:
        assert job.wait(60) == 0
    assert capfd.readouterr().out.endswith("\n100000\n")


def test_stopping_ends_descendants_in_other_sessions_that_ignore_sigterm():
    pids = []
    script = """setsid sh -c 'trap "" TERM; echo $$; exec sleep 600' & wait"""
    with start_job(["sh", "-c", script], on_line=pids.append) as job:
        until(lambda: pids)
        assert job.wait(0) is None
        assert job.stop(grace_s=0.2) == 128 + signal.SIGTERM
    assert not running(pids[0])


@pytest.mark.parametrize(
    ("command", "message"),
    [
        ([], "no command"),
        (["pyhton"], "spelling"),
        (["python train.py"], "separate words"),
        ([__file__], "interpreter"),
    ],
)
def test_a_command_that_cannot_start_is_refused(command, message):
    with pytest.raises(InputError, match=message):
        run_job(command)
