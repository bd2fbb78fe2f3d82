"""Google Cloud Dataflow."""

import importlib.util
import json
import re
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

import apache_beam as beam

from featmill.errors import DataError, SpecError, show
from featmill.pipelines.failures import error_in_text, runner_failure
from featmill.pipelines.runners.base import Runner, announce, build_pipeline, pause
from featmill.pipelines.runners.flags import Settings
from featmill.pipelines.runners.package import write_wheel
from featmill.pipelines.runners.reach import CheckWorkers, refuse_local_paths
from featmill.pipelines.runners.staged_spec import RemoteJob, remotely
from featmill.pipelines.terminal import notice
from featmill.spec.model import Spec
from featmill.staging.job import Job

# Dataflow's documented limits.
MAX_LABELS = 64
MAX_WORKERS = 4_000

_LABEL = re.compile(r"[^\W\d_][\w-]{0,62}(=[\w-]{0,63})?")
_SECRET = re.compile(r"secret|token|access_key|connection_string", re.IGNORECASE)
_ENDED = ("DONE", "FAILED", "CANCELLED", "UPDATED", "DRAINED")
_MOST_SECONDS_BETWEEN_LOOKS = 15
# A job's errors may be listed a little after it has failed.
_LOOKS_FOR_ERRORS = 8


class Dataflow(Runner):
    workers_option = "max_num_workers"

    def __init__(self, settings: Settings) -> None:
        super().__init__(settings)
        # Beam's own test for a service on this machine, which shares its disk.
        self._is_local = urlsplit(settings.get("dataflow_endpoint", "")).hostname == "localhost"
        # Left to itself, Beam would ask gcloud for the region, and make a bucket.
        if missing := [f"--{name}" for name in ("project", "region", "temp_location") if not settings.get(name)]:
            cure = "or set them in a copy of `featmill runner config dataflow`"
            raise SpecError(f"Dataflow needs {', '.join(missing)}. Pass them, {cure}.")
        for name in ("temp_location", "staging_location"):
            location = str(settings.get(name, settings["temp_location"]))
            if not self._is_local and not re.fullmatch(r"gs://[a-z0-9][-_a-z0-9.]+[a-z0-9]/.*", location):
                raise SpecError(f"--{name} is {show(location)}, but Dataflow needs gs://BUCKET/FOLDER.")
        _require_limits(settings)
        if not all(map(importlib.util.find_spec, ("google.cloud", "google.cloud.dataflow"))):
            raise SpecError("Dataflow needs Google's libraries. Run: pip install 'featmill[dataflow]'")

    def check_paths(self, spec: Spec, output: str) -> None:
        if not self._is_local:
            refuse_local_paths(spec, output, "Dataflow's workers", "gs://BUCKET/FOLDER")

    def describe(self, job: Job) -> str:
        request, graph_bytes = self.request(job)
        heading = f"Would stage a graph of {graph_bytes:,} bytes, and send Dataflow this request:"
        return f"{heading}\n{json.dumps(_without_secrets(request), indent=2)}"

    def request(self, job: Job) -> tuple[dict[str, Any], int]:
        """The request as Beam would send it, and the size of the graph that it points to. Contacts nobody."""
        from apache_beam.runners.dataflow.internal import apiclient
        from apache_beam.runners.portability.stager import Stager

        with self._pipeline(RemoteJob.like(job, f"{job.staging}/spec"), dry_run=True) as pipeline:
            planned = pipeline.run().job
        graph, options = planned.proto_pipeline, planned.options
        artifacts = [one for environment in graph.components.environments.values() for one in environment.dependencies]
        packages = list(dict.fromkeys(name for _, name, _ in Stager.extract_staging_tuple_iter(artifacts)))
        url = f"{planned.google_cloud_options.staging_location}/pipeline.pb"
        version = apiclient._FNAPI_ENVIRONMENT_MAJOR_VERSION
        planned.proto.environment = apiclient.Environment(packages, options, version, url, graph).proto
        request = json.loads(planned.json())
        sent = request["environment"]["sdkPipelineOptions"]
        del sent["display_data"], sent["options"]["dry_run"]
        return request, graph.ByteSize()

    def run(self, job: Job) -> None:
        from google.api_core.exceptions import GoogleAPIError
        from google.auth.exceptions import GoogleAuthError

        try:
            with remotely(job) as remote, self._pipeline(remote) as pipeline:
                self._submit_and_wait(pipeline)
        except (GoogleAPIError, GoogleAuthError, OSError) as error:
            cure = "Check the project, the region, and the account of `gcloud auth application-default login`."
            raise DataError(f"A request to Dataflow failed: {error}\n{cure}") from None

    @contextmanager
    def _pipeline(self, job: RemoteJob, **changes: Any) -> Iterator[beam.Pipeline]:
        from apache_beam.runners.dataflow import DataflowRunner

        settings = self.settings
        with tempfile.TemporaryDirectory(prefix="featmill-") as scratch:
            if "sdk_container_image" not in settings:
                changes["extra_packages"] = [str(write_wheel(Path(scratch))), *settings.get("extra_packages", [])]
            options = self.options(job_name=settings.get("job_name", f"featmill-{job.id}"), **changes)
            yield build_pipeline(job, DataflowRunner(), options, CheckWorkers(job.plan.spec))

    def _submit_and_wait(self, pipeline: beam.Pipeline) -> None:
        from apache_beam.runners.dataflow.internal.apiclient import DataflowJobAlreadyExistsError

        try:
            result = pipeline.run()
        except DataflowJobAlreadyExistsError as error:
            raise SpecError(str(error)) from None
        except KeyboardInterrupt:
            notice("Warning", "if the job had just been handed in, cancel it in Dataflow's console.", "yellow")
            raise
        try:
            page = f"{self.settings['region']}/{result.job_id()}?project={self.settings['project']}"
            link = f"https://console.cloud.google.com/dataflow/jobs/{page}"
            announce("Dataflow", link)
            state = _await_end(result)
        except BaseException:
            announce("Dataflow", "cancelling the job, and waiting for its workers to stop.")
            result.cancel()
            _await_end(result)
            raise
        if state == "FAILED":
            errors = _errors(pipeline.runner.dataflow_client, result.job_id())
            cause = next((one for one in errors if "Traceback" in one), errors[0])
            raise error_in_text("\n".join(errors)) or runner_failure("Dataflow", cause, link)
        if state != "DONE":
            raise DataError(f"The Dataflow job was {state.lower()} by someone else. See {link}")


def _require_limits(settings: Settings) -> None:
    labels = settings.get("labels", [])
    for label in labels:
        too_long = any(len(half.encode()) > 128 for half in label.split("="))
        if not _LABEL.fullmatch(label) or label != label.lower() or too_long:
            rule = "each of at most 63 small letters, digits, _ and -, and the key starts with a letter"
            raise SpecError(f"Dataflow refuses the label {show(label)}. Write KEY=VALUE, {rule}.")
    if (count := len({label.partition("=")[0] for label in labels})) > MAX_LABELS:
        raise SpecError(f"There are {count} labels, and Dataflow takes {MAX_LABELS}. Remove some.")
    if (workers := max(settings.get("max_num_workers", 1), settings.get("num_workers", 1))) > MAX_WORKERS:
        raise SpecError(f"A Dataflow job has at most {MAX_WORKERS:,} workers, not {workers:,}. Ask for fewer.")


def _await_end(result: Any) -> str:
    seconds, shown = 0.1, None
    while (state := result.state) not in _ENDED:
        if state != shown:
            announce("Dataflow", f"the job is {(shown := state).lower().replace('_', ' ')}.")
        pause(seconds)
        seconds = min(2 * seconds, _MOST_SECONDS_BETWEEN_LOOKS)
    return state


def _errors(client: Any, job_id: str) -> list[str]:
    for look in range(_LOOKS_FOR_ERRORS):
        errors, page = [], None
        while page != "":
            messages, page = client.list_messages(job_id, page_token=page, minimum_importance="JOB_MESSAGE_ERROR")
            errors += [message.message_text for message in messages]
            page = page or ""
        if errors:
            return errors
        time.sleep(look)
    return ["It gave no reason."]


def _without_secrets(value: Any) -> Any:
    if not isinstance(value, dict):
        return value
    return {key: "(hidden)" if _SECRET.search(key) else _without_secrets(one) for key, one in sorted(value.items())}
