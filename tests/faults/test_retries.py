"""A runner may run any bundle twice, and may run again one that has died."""

import contextlib
import io
import itertools
from pathlib import Path

import pytest
from apache_beam.runners.portability.fn_api_runner import fn_runner

from featmill.storage.files import Storage
from tests.building import build
from tests.faults.harm import holds, leftovers, make_spec


class DeathError(Exception):
    pass


class Saboteur:
    """Has each bundle die at its 1st, 2nd, 4th... write or move, then run whole in vain, then run for real."""

    def __init__(self, monkeypatch):
        self.left = None
        self.written, self.cut = set(), set()
        run_bundle, create, rename = fn_runner.BundleManager.process_bundle, Storage.create, Storage.rename

        def process_bundle(manager, inputs, outputs, timers, timer_outputs, dry_run=False):
            arguments = inputs, outputs, timers, timer_outputs
            for power in itertools.count():
                self.left = 2**power
                try:
                    run_bundle(manager, *arguments, dry_run=True)
                    break
                except Exception:
                    if self.left > 0:
                        raise
            self.left = None
            return run_bundle(manager, *arguments, dry_run)

        @contextlib.contextmanager
        def half_written(files, path):
            self.written.add(stage := Path(path).parent.name)
            with create(files, path) as file:
                if not self.is_due():
                    yield file
                    return
                yield (whole := io.BytesIO())
                file.write(whole.getvalue()[: whole.tell() // 2])
            self.cut.add(stage)
            raise DeathError

        def half_moved(files, moves, *options, **named):
            for move in moves:
                rename(files, [move], *options, **named)
                if self.is_due():
                    self.cut.add("swap")
                    raise DeathError

        monkeypatch.setattr(fn_runner.BundleManager, "process_bundle", process_bundle)
        monkeypatch.setattr(Storage, "create", half_written)
        monkeypatch.setattr(Storage, "rename", half_moved)

    def is_due(self):
        if self.left is not None:
            self.left -= 1
        return self.left == 0


@pytest.mark.parametrize("by_reference", [True, False])
def test_bundles_that_die_and_repeat_change_no_byte(source, output, old, new, monkeypatch, by_reference):
    if overwrite := by_reference:
        build(make_spec(source, "old"), output)
    saboteur = Saboteur(monkeypatch)
    build(make_spec(source), output, overwrite=overwrite, by_reference=by_reference)

    assert holds(output, new)
    assert not leftovers(output)
    assert saboteur.cut == saboteur.written | {"swap"}
    assert saboteur.cut >= {"rows", "rejects", "splits", "fits", "runs", "buckets", "dataset"}
    assert ("shuffle" in saboteur.cut) == by_reference
