"""Workers like Dataflow's: processes of an environment that holds only Beam and what the job has staged."""

import hashlib
import json
import os
import shlex
import shutil
import subprocess
import sys
from importlib.metadata import version
from pathlib import Path

from apache_beam.transforms.environments import SubprocessSDKEnvironment

# All that a worker gets of the test's variables: none of them may name a path to Python code.
_INHERITED = ("STORAGE_EMULATOR_HOST", "NO_GCE_CHECK", "TF_CPP_MIN_LOG_LEVEL")
# What Beam's launcher sets for a worker.
_FROM_LAUNCHER = ("CONTROL_API_SERVICE_DESCRIPTOR", "LOGGING_API_SERVICE_DESCRIPTOR", "WORKER_ID")
# Python imports this as it starts, so the workers are held to loopback as the tests are.
_SITECUSTOMIZE = """
import sys

def only_loopback(event, arguments):
    if event == "socket.getaddrinfo" and arguments[0] not in ("localhost", "127.0.0.1"):
        raise RuntimeError(f"A worker tried to reach {arguments[0]}.")

sys.addaudithook(only_loopback)
"""


def _as_in_go(number):
    return int(float(number)) if float(number).is_integer() else float(number)


class Machine:
    """Starts as Beam's image does, with `apache-beam[gcp]` alone. uv stands in for pip, and fills it from its cache."""

    def __init__(self, folder):
        self.folder, self.python = folder, folder / "environment/bin/python"
        self._installed = set()
        self._uv("venv", "--python", sys.executable, "environment")
        self._install(f"apache-beam[gcp]=={version('apache-beam')}")
        (libraries,) = folder.glob("environment/lib/*/site-packages")
        (libraries / "sitecustomize.py").write_text(_SITECUSTOMIZE)

    def boot(self, sent):
        """Installs what a request's `environment` has staged, as Beam's boot.go does. Returns how to start a worker."""
        (pool,) = sent["workerPools"]
        files = {package["name"]: shutil.copy(package["location"], self.folder) for package in pool["packages"]}
        for name in Path(files["extra_packages.txt"]).read_text().split():
            if (digest := hashlib.sha256(Path(files[name]).read_bytes()).digest()) not in self._installed:
                self._install("--upgrade", "--reinstall", "--no-deps", files[name])
                self._install(files[name])
                self._uv("pip", "check", "--python", self.python)
                self._installed.add(digest)
        # The request holds every number as a float, and Go writes a whole one with no fraction.
        options = json.loads(json.dumps(sent["sdkPipelineOptions"]), parse_float=_as_in_go)
        (self.folder / "options.json").write_text(json.dumps(options))
        variables = ["PIPELINE_OPTIONS_FILE=options.json"]
        variables += [shlex.quote(f"{name}={os.environ[name]}") for name in _INHERITED if name in os.environ]
        variables += [f'{name}="${name}"' for name in _FROM_LAUNCHER]
        home, python = shlex.quote(str(self.folder)), shlex.quote(str(self.python))
        start = f"env -i HOME={home} {' '.join(variables)} {python} -m apache_beam.runners.worker.sdk_worker_main"
        return SubprocessSDKEnvironment(f"cd {home} && exec {start}")

    def _install(self, *arguments):
        self._uv("pip", "install", "--python", self.python, *arguments)

    def _uv(self, *arguments):
        command = [sys.executable, "-m", "uv", "--quiet", *map(str, arguments)]
        variables = {name: value for name, value in os.environ.items() if name != "PYTHONPATH"}
        subprocess.run(command, cwd=self.folder, env=variables, check=True)
