"""Ways to disturb a build, and to see what it has left."""

import hashlib
import json
import multiprocessing
import os
import signal
import sys
from pathlib import Path

import featmill
from featmill import Spec
from featmill.manifest.contents import listed_files
from featmill.plan.earlier import EarlierBuild
from featmill.publishing.output_folder import claimed, earlier_files, swap_in
from featmill.publishing.swap import standing_build
from featmill.spec.overrides import with_fitted
from featmill.staging.job import Job, Tuning
from featmill.storage.files import FILES
from tests.building import build, command, shard_hashes

_CHANGES = {"open", "os.rename", "os.remove", "os.mkdir", "os.rmdir"}


def make_spec(source, age="new"):
    return {
        "input": {"files": source},
        "features": {
            "id": {"type": "int"},
            "city": {"type": "string", "steps": ["vocabulary"]},
            "x": {"type": "float", "steps": ["zscore"]},
        },
        "split": {"sizes": {"train": 0.8, "val" if age == "old" else "test": 0.2}},
        "rejects": {"max_fraction": 0.1},
        "output": {"shards": 2},
        "seed": int(age == "old"),
    }


def contents(folder):
    """The hash of every file, hidden ones too."""
    files = (path for path in Path(folder).rglob("*") if path.is_file())
    return {str(path.relative_to(folder)): hashlib.sha256(path.read_bytes()).hexdigest() for path in files}


def holds(folder, data):
    """Whether the folder has a manifest, and with it each file of this data set and nothing else that shows."""
    visible = {name: digest for name, digest in contents(folder).items() if not name.startswith(".featmill-")}
    if not visible.pop("manifest.json", None):
        return False
    listed = listed_files(json.loads(Path(folder, "manifest.json").read_text()))
    expected = {name: digest for name, digest in contents(data.path).items() if name != "manifest.json"}
    return visible == expected == {name: facts["sha256"] for name, facts in listed.items()}


def found_whole(folder):
    """The shards' hashes of the data set that every reader finds whole, or None if they find none."""
    try:
        data = featmill.open(folder)
    except featmill.DataError as error:
        assert "There is no data set" in str(error)
        return None
    assert command("verify", folder).exit_code == 0
    hashes = shard_hashes(data)
    paths = [path for split in data.splits for path in data.files(split)]
    assert [hashlib.sha256(Path(path).read_bytes()).hexdigest() for path in paths] == list(hashes.values())
    assert len(next(iter(data.numpy("all", 1000, raw=True)))) == sum(data.splits.values())
    earlier = EarlierBuild.of(with_fitted(Spec.load(make_spec("unread.csv")), folder, False), FILES)
    assert earlier.fit("vocabulary.city").vocabulary.tokens.to_pylist() == list(data.vocabulary("city").tokens)
    return hashes


def leftovers(folder):
    return [name for name in os.listdir(folder) if name.startswith(".featmill-")]


def begin(output, overwrite):
    """A job with no spec, for the tests that only publish."""
    earlier_files(str(output), overwrite)
    return Job("{}", str(output), overwrite, Tuning(), replaces=standing_build(str(output)) if overwrite else None)


def staged_copy(job, folder):
    """The files and the manifest of a finished data set, as if this job had made them."""
    manifest = json.loads(Path(folder, "manifest.json").read_text()) | {"build_id": job.id}
    files = {name: job.stager.write_for_dataset([Path(folder, name).read_bytes()]) for name in listed_files(manifest)}
    return files, manifest


def publish_copy(folder, output, overwrite):
    """A build without its Beam job, which makes it quick enough to kill at every single step."""
    job = begin(output, overwrite)
    with claimed(job):
        swap_in(job, *staged_copy(job, folder))


def only_claim(_, output, overwrite):
    """A build that fails at once."""
    with claimed(begin(output, overwrite)):
        pass


def build_anew(source, output, overwrite):
    build(make_spec(source), output, overwrite=overwrite)


def killed_at(moment, action, *arguments):
    """Runs `action` in a process that gets SIGKILL just before its nth change to a file. False if it ends before."""
    context = multiprocessing.get_context("forkserver")
    context.set_forkserver_preload([__name__, "featmill.pipelines.run"])
    process = context.Process(target=_run_until, args=(moment, action, *arguments))
    process.start()
    process.join()
    assert process.exitcode in (0, -signal.SIGKILL)
    return process.exitcode != 0


def _run_until(moment, action, given, output, overwrite):
    left = [moment]

    def count(event, arguments):
        if event not in _CHANGES or (event == "open" and not arguments[2] & os.O_CREAT):
            return
        path = str(arguments[0])
        if event == "os.mkdir" and os.path.isdir(path):
            return
        if path.startswith(str(output)) or not os.path.isabs(path):  # rmtree gives bare names.
            left[0] -= 1
            if left[0] < 0:
                os.kill(os.getpid(), signal.SIGKILL)

    sys.addaudithook(count)
    action(given, output, overwrite)
