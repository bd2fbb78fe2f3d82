"""Dataflow's REST API on loopback. It runs each bundle of the staged graph twice, and reports as the service does."""

import json
import threading
import traceback
from collections import Counter
from contextlib import contextmanager
from datetime import UTC, datetime, timedelta
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from urllib.parse import parse_qsl, urlsplit

JOB_ID = "2030-01-01_00_00_00-1"
START = datetime(2030, 1, 1, tzinfo=UTC)


class Service:
    """
    Attributes:
        ending: `run` the graph, stay `running` until cancelled, `refuse` the request, or the text of an error.
        refusals: how many more requests of each kind (`poll`, `cancel`, `messages`) get a 429.
        listed: how often each message has been listed. Each is a minute newer than the one before.
        machine: where the graph runs, as a `dataflow_worker.Machine`. By default the workers are threads.
    """

    def __init__(self, folder):
        self.ending, self.state, self.errors = "run", "JOB_STATE_PENDING", []
        self.warnings, self.refusals, self.listed = [], Counter(), Counter()
        self.path = self.body = self.machine = None
        self.folder = folder
        self.polled = threading.Event()

    @property
    def request(self):
        return json.loads(self.body)

    def graph(self):
        from apache_beam.portability.api import beam_runner_api_pb2

        staged = self.request["environment"]["sdkPipelineOptions"]["options"]["pipelineUrl"]
        return beam_runner_api_pb2.Pipeline.FromString(Path(staged).read_bytes())

    def answer(self, method, url, body):
        path, query = urlsplit(url).path, dict(parse_qsl(urlsplit(url).query))
        kind = {"POST": "submit", "PUT": "cancel"}.get(method, "messages" if path.endswith("/messages") else "poll")
        if self.refusals[kind]:
            self.refusals[kind] -= 1
            return 429, {"error": {"code": 429, "message": "Too many requests a minute."}}
        if kind == "submit":
            self.path, self.body = path, body
            if self.ending == "refuse":
                return 403, {"error": {"code": 403, "message": "Dataflow API has not been used in this project."}}
        elif kind == "cancel":
            assert json.loads(body)["requestedState"] in ("JOB_STATE_CANCELLED", 5)
            self.state = "JOB_STATE_CANCELLED"
        elif kind == "messages":
            return 200, {"jobMessages": list(self._messages(query.get("startTime", START.isoformat())))}
        else:
            self._advance()
        return 200, {"id": JOB_ID, "name": self.request["name"], "currentState": self.state}

    def _messages(self, since):
        messages = [(text, "WARNING") for text in self.warnings] + [(text, "ERROR") for text in self.errors]
        for minute, (text, importance) in enumerate(messages):
            if (time := START + timedelta(minutes=minute)) >= datetime.fromisoformat(since):
                self.listed[text] += 1
                yield {"messageText": text, "messageImportance": f"JOB_MESSAGE_{importance}", "time": time.isoformat()}

    def _advance(self):
        if self.state == "JOB_STATE_PENDING":
            self.state = "JOB_STATE_RUNNING"
        elif self.state == "JOB_STATE_RUNNING" and self.ending != "running":
            error = self._run() if self.ending == "run" else self.ending
            self.state = "JOB_STATE_FAILED" if error else "JOB_STATE_DONE"
            self.errors += [error, "Workflow failed. Causes: a work item has failed 4 times."] if error else []
        self.polled.set()

    def _run(self):
        from apache_beam.options.pipeline_options import PipelineOptions
        from apache_beam.transforms.environments import EmbeddedPythonEnvironment

        from tests.runners.backup_bundles import BackupRunner

        try:
            graph, sent = self.graph(), self.request["environment"]
            workers = self.machine.boot(sent) if self.machine else EmbeddedPythonEnvironment.default()
            for environment in graph.components.environments.values():
                environment.CopyFrom(workers.to_runner_api(None))
            BackupRunner().run_via_runner_api(graph, PipelineOptions([]))
        except Exception:
            return f"Error message from worker: generic::unknown: {traceback.format_exc()}"


@contextmanager
def dataflow_mock(folder):
    """Gives the service, with the `flags` that reach it. Beam takes only the word `localhost` for a mock."""
    service = Service(folder)

    class Handler(BaseHTTPRequestHandler):
        def answer(self):
            body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
            status, answer = service.answer(self.command, self.path, body)
            self.send_response(status)
            self.end_headers()
            self.wfile.write(json.dumps(answer).encode())

        do_GET = do_POST = do_PUT = answer

        def log_message(self, *_):
            pass

    folder.mkdir()
    with ThreadingHTTPServer(("localhost", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=[0.05], daemon=True).start()
        service.url = f"http://localhost:{server.server_port}"
        service.flags = [f"--dataflow_endpoint={service.url}", "--no_auth", f"--temp_location={folder}"]
        service.flags += ["--project=my-project", "--region=europe-west4"]
        try:
            yield service
        finally:
            server.shutdown()


def submit(service, *flags):
    """Hands in a tiny job, and gives Beam's runner and result."""
    import apache_beam as beam
    from apache_beam.options.pipeline_options import PipelineOptions
    from apache_beam.runners.dataflow import DataflowRunner

    options = PipelineOptions([*service.flags, "--job_name=nightly", "--sdk_container_image=featmill:1", *flags])
    pipeline = beam.Pipeline(DataflowRunner(), options)
    _ = pipeline | beam.Impulse() | beam.Map(len)
    return pipeline.runner, pipeline.run()


def build_on_mock(service, spec, output, *flags, **tuning):
    """`featmill.build` on the mock, with the sizes of `Tuning` open to the test."""
    from featmill import Spec
    from featmill.pipelines.run import prepare_for, run_job
    from featmill.pipelines.runners.config import choose_runner
    from featmill.staging.job import Tuning

    runner = choose_runner("dataflow", None, [*service.flags, *flags])
    return run_job(prepare_for(runner, Spec.load(spec), output, False, Tuning(**tuning)), runner)
