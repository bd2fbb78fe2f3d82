"""Makes the wheel that workers install, from the featmill that is running: a checkout or an installed wheel."""

import base64
import functools
import hashlib
import importlib
import importlib.metadata
import re
import subprocess
import sys
import tempfile
import zipfile
from collections.abc import Iterator
from pathlib import Path

from packaging.requirements import Requirement
from packaging.version import Version

import featmill
from featmill.errors import DataError
from featmill.runner_configs import shipped

# In a checkout these lie beside the folder `featmill`, not in it.
_MAPPED = ("pipelines", "transforms", "runner_configs")
_EXTRAS_FOR_DEVELOPERS = {"all", "test", "lint", "bench"}


def write_wheel(folder: Path) -> Path:
    """Its requirements are pinned to the versions that are installed here, so that workers make the same records."""
    version = featmill.__version__
    info = f"featmill-{version}.dist-info"
    requirements = "".join(f"Requires-Dist: {one}\n" for one in _pinned_requirements())
    texts = {
        "METADATA": f"Metadata-Version: 2.1\nName: featmill\nVersion: {version}\n{requirements}",
        "WHEEL": "Wheel-Version: 1.0\nGenerator: featmill\nRoot-Is-Purelib: true\nTag: py3-none-any\n",
        "entry_points.txt": "[console_scripts]\nfeatmill = featmill.pipelines.cli.main:main\n",
    }
    files = _package_files() | {f"{info}/{name}": text.encode() for name, text in texts.items()}
    record = [f"{name},sha256={_record_hash(content)},{len(content)}\n" for name, content in files.items()]
    files[f"{info}/RECORD"] = "".join([*record, f"{info}/RECORD,,\n"]).encode()
    path = folder / f"featmill-{version}-py3-none-any.whl"
    with zipfile.ZipFile(path, "w") as wheel:
        for name, content in files.items():
            entry = zipfile.ZipInfo(name)  # With no date, so that Docker can tell when nothing has changed.
            entry.external_attr = 0o100644 << 16
            wheel.writestr(entry, content, zipfile.ZIP_DEFLATED)
    return path


def write_dockerfile(folder: Path) -> Path:
    text = shipped("Dockerfile").read_text()
    versions = {"PYTHON": "{}.{}".format(*sys.version_info), "BEAM": importlib.metadata.version("apache-beam")}
    path = folder / "Dockerfile"
    path.write_text(re.sub(r"(?m)^ARG (\w+)=.*", lambda found: f"ARG {found[1]}={versions[found[1]]}", text))
    return path


@functools.cache
def code_digest() -> str:
    """Tells two versions apart even where they have one number."""
    sources = (content for name, content in _package_files().items() if name.endswith(".py"))
    return hashlib.sha256(b"".join(sources)).hexdigest()


def _package_files() -> dict[str, bytes]:
    files = {}
    for package in ("featmill", *(f"featmill.{name}" for name in _MAPPED)):
        folder = Path(importlib.import_module(package).__path__[0])
        for path in filter(Path.is_file, folder.rglob("*")):
            parts = path.relative_to(folder).parts
            if not any(part.startswith(".") or part == "__pycache__" for part in parts):
                files["/".join([*package.split("."), *parts])] = path.read_bytes()
    return dict(sorted(files.items()))


def _record_hash(content: bytes) -> str:
    return base64.urlsafe_b64encode(hashlib.sha256(content).digest()).rstrip(b"=").decode()


def _pinned_requirements() -> list[str]:
    """What featmill requires, and as much of its extras as is installed here."""
    required = (one for one in _declared_requirements() if _installed(one.name))
    pins = (f"{one.name}{_extras(one)}=={Version(_installed(one.name)).public}" for one in required)
    return sorted(set(pins))


def _extras(requirement: Requirement) -> str:
    return f"[{','.join(sorted(requirement.extras))}]" if requirement.extras else ""


def _installed(name: str) -> str:
    return next((found.version for found in importlib.metadata.distributions(name=name)), "")


def _declared_requirements() -> Iterator[Requirement]:
    with tempfile.TemporaryDirectory() as scratch:
        distribution = next(iter(importlib.metadata.distributions(name="featmill")), None) or _checkout(scratch)
        extras = set(distribution.metadata.get_all("Provides-Extra") or []) - _EXTRAS_FOR_DEVELOPERS
        for requirement in map(Requirement, distribution.requires or []):
            if not requirement.marker or any(requirement.marker.evaluate({"extra": one}) for one in ["", *extras]):
                yield requirement


def _checkout(scratch: str) -> importlib.metadata.Distribution:
    """A checkout that is run where it lies has no metadata until setuptools writes it."""
    command = [sys.executable, "setup.py", "--quiet", "egg_info", "--egg-base", scratch]
    done = subprocess.run(command, cwd=Path(featmill.__path__[0]).parent, capture_output=True, text=True, check=False)
    if done.returncode:
        raise DataError(f"Can't tell what featmill requires. Install it with pip.\n{done.stderr.strip()}")
    return importlib.metadata.PathDistribution(Path(scratch, "featmill.egg-info"))
