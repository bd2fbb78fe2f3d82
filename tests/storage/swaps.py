"""The least that passes for a data set, for tests that publish hundreds of times. Each file holds its build's id."""

import itertools
import json
import uuid
from collections import Counter

import featmill
from featmill.publishing.output_folder import publish
from tests.faults.harm import begin

OLD, NEW = ("both", "old"), ("both", "in/new")


def staged(job, names):
    files = {name: job.stager.write_for_dataset([job.id.encode()]) for name in names}
    rows = dict.fromkeys(("read", "accepted", "rejected", "filtered"), 0)
    listed = {name: {"bytes": file.size, "sha256": file.sha256} for name, file in files.items()}
    return files, {"format_version": 1, "build_id": job.id, "rows": rows, "splits": {}, "features": {}, "files": listed}


class Build:
    """A job whose files are staged."""

    def __init__(self, output, names, overwrite=True):
        self.job = begin(output, overwrite)
        self._staged = staged(self.job, names)
        self.files = dict.fromkeys(names, self.job.id)

    def publish(self):
        """One attempt at the last bundle. Returns the id of the build whose manifest it gives."""
        return publish(self.job, *self._staged, check=lambda: None)["build_id"]


class Output:
    """A new folder in a bucket, with a data set in it if `occupied`. `earlier` is that data set's files, or None."""

    def __init__(self, bucket, occupied, scheme=""):
        self._bucket, self.key = bucket, f"{uuid.uuid4().hex}/my out [1]"
        self.path, self.earlier = f"{scheme}{bucket.root}/{self.key}", None
        if occupied:
            (first := Build(self.path, OLD)).publish()
            self.earlier = first.files

    def opened(self):
        """Returns the files that featmill's readers find, or None if they find no data set."""
        try:
            stored = featmill.open(self.path).stored
        except featmill.DataError as error:
            assert "There is no data set" in str(error)
            return None
        return {name: stored.read(name).decode() for name in stored.manifest["files"]}

    def in_place(self):
        """Returns the files that any other program finds, or None for none. The manifest must describe just those."""
        keys = {key.removeprefix(f"{self.key}/"): key for key in self._bucket.keys(f"{self.key}/")}
        visible = {name: self._bucket.get(key).decode() for name, key in keys.items() if not name.startswith(".")}
        if not visible:
            return None
        manifest = json.loads(visible.pop("manifest.json"))
        assert visible == dict.fromkeys(manifest["files"], manifest["build_id"])
        return visible

    def hidden(self, start=""):
        return self._bucket.keys(f"{self.key}/.featmill-{start}")

    def expire_claims(self):
        for key in self.hidden("claim-"):
            self._bucket.remove(key)


def each_once(fault, kind=None):
    """Returns a rule that fails the first try of every request, or of each of a kind, and lets the next pass."""
    tries = Counter()

    def rule(request):
        tries[same := (request.kind, request.method, request.key)] += 1
        return fault if tries[same] % 2 and kind in (None, request.kind) else None

    return rule


def from_request(moment, fault, is_total):
    """Returns a rule that fails the request of this number, and from then on all others or only its retries."""
    failing, numbers = [], itertools.count()

    def rule(request):
        same = (request.kind, request.method, request.key)
        if (number := next(numbers)) == moment:
            failing.append(same)
        return fault if number >= moment and (is_total or same in failing) else None

    return rule
