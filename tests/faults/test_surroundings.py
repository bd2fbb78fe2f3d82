"""Signals, streams that are full or closed, names that aren't UTF-8, and a spec that is larger than it looks."""

import errno
import os
import signal
import subprocess
import sys
import tempfile
import threading

import pytest

import featmill
from featmill import DataError, Spec, SpecError
from featmill.spec.overrides import with_inputs
from featmill.staging.stager import Stager
from tests.building import ROOT, build, command, write
from tests.faults.harm import contents, make_spec

on_linux = pytest.mark.skipif(sys.platform != "linux", reason="needs /dev/full, and names of any bytes")
LATIN_1 = os.fsdecode(b"caf\xe9")


def shell(redirections, *arguments):
    line = ["sh", "-c", f'exec "$@" {redirections}', "sh", sys.executable, "-m", "featmill", *map(str, arguments)]
    return subprocess.run(line, cwd=ROOT, capture_output=True, text=True, check=False)


def test_a_signal_that_reaches_a_workers_thread_stops_the_build(source, occupied, old, monkeypatch):
    stage, handled, signalled = Stager.write, threading.Event(), []

    def interrupt(*_):
        handled.set()
        raise KeyboardInterrupt

    def signal_this_thread(stager, name, chunks):
        if name == "buckets" and not signalled:
            signalled.append(name)
            signal.pthread_kill(threading.get_ident(), signal.SIGUSR1)
            handled.wait(30)
        return stage(stager, name, chunks)

    monkeypatch.setattr(Stager, "write", signal_this_thread)
    earlier = signal.signal(signal.SIGUSR1, interrupt)
    try:
        with pytest.raises(KeyboardInterrupt):
            build(make_spec(source), occupied, overwrite=True)
    finally:
        signal.signal(signal.SIGUSR1, earlier)
    assert contents(occupied) == contents(old.path)


@pytest.mark.parametrize(("module", "sent"), [("click", "SIGINT"), ("pyarrow", "SIGTERM")])
def test_a_signal_during_an_import(old, module, sent):
    program = f"""
import signal, sys
def interrupt(event, facts):
    if event == "import" and facts[0] == {module!r}:
        signal.raise_signal(signal.{sent})
sys.addaudithook(interrupt)
from featmill.__main__ import run
run()
"""
    line = [sys.executable, "-c", program, "verify", old.path]
    ended = subprocess.run(line, cwd=ROOT, capture_output=True, text=True, check=False)
    assert (ended.returncode, ended.stderr) == (130, "Stopped: the command was cancelled.\n")


@on_linux
@pytest.mark.parametrize(
    ("redirection", "cause"), [(">/dev/full", "No space left on device"), (">&-", "Bad file descriptor")]
)
def test_standard_output_that_is_full_or_closed(redirection, cause):
    ended = shell(redirection, "runner", "config", "direct")
    assert (ended.returncode, ended.stderr) == (1, f"Error: Can't write to standard output: {cause}.\n")


@on_linux
def test_standard_error_that_is_full_keeps_the_exit_status():
    assert shell("2>/dev/full", "no-such-command").returncode == 2


def test_a_full_temporary_folder(tmp_path, monkeypatch):
    def no_room(*_, **__):
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC), "/scratch/tmp1")

    monkeypatch.setattr(tempfile, "mkdtemp", no_room)
    ended = command("runner", "package", tmp_path)
    assert ended.exit_code == 1
    assert "/scratch/tmp1: No space left on device. Free some space, or set TMPDIR" in ended.stderr


@on_linux
def test_names_that_are_not_utf8(source, occupied, tmp_path):
    write(tmp_path / f"in/{LATIN_1}.csv", "id,city,x\n1,a,1\n")
    with pytest.raises(DataError, match=r"The name of .*/in/caf\\xe9\.csv is not UTF-8\. Rename it\."):
        build(make_spec(f"{tmp_path}/in/*.csv"), tmp_path / "out")
    with pytest.raises(DataError, match=r"caf\\xe9 is not UTF-8"):
        build(make_spec(source), tmp_path / LATIN_1)
    with pytest.raises(DataError, match=r"caf\\xe9 is not UTF-8"):
        featmill.build(make_spec(source), tmp_path / "out", fitted=tmp_path / LATIN_1)
    spec = write(tmp_path / f"{LATIN_1}/spec.yaml", "features: {city: {type: bytes, read: .}}")
    with pytest.raises(DataError, match=r"caf\\xe9 is not UTF-8"):
        build(with_inputs(Spec.load(spec), [source]), tmp_path / "out")
    write(occupied / f"train/{LATIN_1}", "")
    assert "is extra" in command("verify", occupied).stderr
    for arguments in (["init", tmp_path / "in"], ["head", tmp_path / LATIN_1], ["verify", tmp_path / LATIN_1]):
        assert "is not UTF-8. Rename it." in command(*arguments).stderr


@pytest.mark.parametrize("repeated", ["*long", "{*long : 1}"])
def test_a_specs_size_counts_its_aliases_written_out(tmp_path, repeated):
    values = ", ".join([f"&long {'x' * 10_000}", *[repeated] * 201])
    spec = write(tmp_path / "spec.yaml", f"features: {{a: {{type: string, check: {{one_of: [{values}]}}}}}}\n")
    with pytest.raises(SpecError, match="line 1: a spec holds at most 2,000,000 characters, with its aliases written"):
        Spec.load(spec)
