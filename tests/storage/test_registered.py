"""A file system that a user has registered with Beam."""

import os

from apache_beam.io.filesystem import FileMetadata
from apache_beam.io.localfilesystem import LocalFileSystem

from tests.building import build, command, write
from tests.faults.harm import make_spec

SCHEME = "mine://"


def on_disk(url):
    return url.removeprefix(SCHEME)


class Mine(LocalFileSystem):
    """mine:///a is /a on the disk."""

    @classmethod
    def scheme(cls):
        return "mine"

    def has_dirs(self):
        return False

    def _list(self, prefix):
        for folder, _, names in os.walk(os.path.dirname(on_disk(prefix))):
            yield from (self.metadata(f"{SCHEME}{folder}/{name}") for name in names)

    def metadata(self, path):
        facts = os.stat(on_disk(path))
        return FileMetadata(path, facts.st_size, facts.st_mtime)

    def exists(self, path):
        return os.path.isfile(on_disk(path))

    def open(self, path, **options):
        return super().open(on_disk(path), **options)

    def create(self, path, **options):
        return super().create(on_disk(path), **options)

    def rename(self, sources, targets):
        for source, target in zip(sources, targets, strict=True):
            os.makedirs(os.path.dirname(on_disk(target)), exist_ok=True)
            os.rename(on_disk(source), on_disk(target))

    def delete(self, paths):
        for path in paths:
            for found in [file.path for file in self._list(path)] if path.endswith("/") else [path]:
                os.remove(on_disk(found))


def test_a_build_and_an_overwrite(tmp_path):
    write(tmp_path / "in/a.csv", "id,city,x\n" + "".join(f"{id},c{id % 7},{id / 8}\n" for id in range(50)))
    for age in ("old", "new"):
        data = build(make_spec(f"{SCHEME}{tmp_path}/in/*.csv", age), f"{SCHEME}{tmp_path}/out", overwrite=True)
    assert sorted(next(iter(data.numpy("all", 100)))["id"]) == list(range(50))
    assert command("verify", tmp_path / "out").exit_code == 0
    assert not [path for path in (tmp_path / "out").glob(".featmill-*/**/*") if path.is_file()]
