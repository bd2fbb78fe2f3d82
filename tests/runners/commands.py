"""Runs `featmill build` as a process of its own, to be watched and interrupted."""

import subprocess
import sys
import time
from contextlib import contextmanager

from featmill import Spec
from tests.building import ROOT, write

WITHOUT_TENSORFLOW = {"output": {"serving": False, "report": False}}


def spec_file(folder, spec):
    return write(folder / "spec.yaml", Spec.load(spec).to_yaml())


@contextmanager
def building(spec, output, *flags):
    arguments = [sys.executable, "-m", "featmill", "build", spec, "-o", output, *flags]
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    with subprocess.Popen(list(map(str, arguments)), cwd=ROOT, text=True, **pipes) as process:
        try:
            yield process
        finally:
            process.kill()


def wait_for(condition, process=None):
    deadline = time.monotonic() + 600
    while not (found := condition()):
        assert process is None or process.poll() is None, process.communicate()
        assert time.monotonic() < deadline, "It never came to pass."
        time.sleep(0.01)
    return found


def wait_for_staged(process, output, stage):
    wait_for(lambda: any(output.glob(f".featmill-*/{stage}/*")), process)
