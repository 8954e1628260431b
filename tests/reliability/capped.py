"""Run a function in a process of its own, which the kernel holds to a cap on memory and CPU time."""

import multiprocessing
import re
import resource
import signal
import time
from contextlib import contextmanager
from pathlib import Path

MEMORY_BYTES = 192 << 20
"""On top of what the process holds when the cap is set."""
CPU_SECONDS = 5
_PATIENCE = 300

# Forking pytest itself would copy its threads' locks, and a fresh start takes a second each time.
_PROCESSES = multiprocessing.get_context("forkserver")
_PROCESSES.set_forkserver_preload(["tests.reliability.test_limits"])


class OverCapError(AssertionError):
    pass


def cap(memory=MEMORY_BYTES, seconds=CPU_SECONDS):
    held = int(re.search(r"VmData:\s*(\d+) kB", Path("/proc/self/status").read_text())[1]) << 10
    for kind, limit in (
        (resource.RLIMIT_DATA, held + memory),
        (resource.RLIMIT_CPU, round(time.process_time() + seconds)),
        (resource.RLIMIT_CORE, 0),
    ):
        resource.setrlimit(kind, (limit, resource.getrlimit(kind)[1]))


@contextmanager
def child(function, *arguments):
    """Starts `function(send, *arguments)`, and yields a function that waits for what it sends."""
    ours, theirs = _PROCESSES.Pipe(duplex=False)
    process = _PROCESSES.Process(target=_run, args=(function, theirs, arguments))
    process.start()
    theirs.close()

    def receive():
        assert ours.poll(_PATIENCE), "it hangs"
        try:
            message = ours.recv()
        except EOFError:
            process.join()
            if process.exitcode == -signal.SIGXCPU:
                raise OverCapError("out of CPU time") from None
            raise AssertionError(f"it ended with status {process.exitcode}") from None
        if message is MemoryError:
            raise OverCapError("out of memory")
        return message

    try:
        yield receive
    finally:
        process.kill()
        process.join()
        ours.close()


def capped(function, *arguments, **caps):
    """What `function(*arguments)` returns."""
    with child(_call, function, arguments, caps) as receive:
        return receive()


def _call(send, function, arguments, caps):
    cap(**caps)
    send(function(*arguments))


def _run(function, pipe, arguments):
    try:
        function(pipe.send, *arguments)
    except MemoryError:
        pipe.send(MemoryError)
