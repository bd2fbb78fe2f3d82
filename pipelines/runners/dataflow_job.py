"""Follows a job that Dataflow has accepted, through requests that the service may refuse for a while."""

import math
import re
from collections.abc import Callable, Iterator
from datetime import datetime, timedelta
from typing import TYPE_CHECKING, TypeVar

from featmill import internals
from featmill.errors import DataError, FeatmillError, JobLeftRunning
from featmill.pipelines.failures import MOST_SHOWN_CHARACTERS, error_in_text, reason_in, runner_failure
from featmill.pipelines.runners.base import announce, pause
from featmill.pipelines.terminal import notice

if TYPE_CHECKING:
    from apache_beam.runners.dataflow import DataflowRunner
    from apache_beam.runners.dataflow.dataflow_runner import DataflowPipelineResult

Answer = TypeVar("Answer")

_ENDED = ("DONE", "FAILED", "CANCELLED", "UPDATED", "DRAINED")
_MOST_SECONDS_BETWEEN_POLLS = 15
_MOST_SECONDS_REFUSED = 30 * 60
# A job's errors may be listed after it has failed. Beam waits as long.
_SECONDS_FOR_ERRORS = 50
# A worker's message may be listed after one that is newer, so each poll looks back this far from the newest.
_LOOK_BACK = timedelta(minutes=2)
# What the service adds after the error that failed a job.
_SUMMARY = re.compile(r"\AWorkflow failed\.\s*\Z|work item (has failed|was attempted)")


class DataflowJob:
    """A refused request says nothing of the job's health, so it never ends the job."""

    def __init__(self, runner: "DataflowRunner", result: "DataflowPipelineResult", link: str) -> None:
        self._runner = runner
        self._result = result
        self._link = link
        self._shown: set[str] = set()
        self._shown_before: datetime | None = None
        self._refusal = ""

    def wait(self) -> None:
        """Returns once the job is done. Raises if it ends otherwise, and cancels it if this is interrupted."""
        try:
            announce("Dataflow", self._link)
            state = self._await_end()
        except JobLeftRunning:
            raise
        except BaseException:
            self._cancel()
            raise
        if state == "FAILED":
            raise self._failure()
        if state != "DONE":
            raise DataError(f"The Dataflow job was {state.lower()} by someone else. See {self._link}")

    def _await_end(self) -> str:
        shown, polls = None, _polls(math.inf)
        while True:
            next(polls)
            state = self._insist(self._state)
            self._show_messages(state in _ENDED)
            if state in _ENDED:
                return state
            if state != shown:
                shown = state
                announce("Dataflow", f"the job is {state.lower().replace('_', ' ')}.")

    def _cancel(self) -> None:
        announce("Dataflow", "cancelling the job, and waiting for its workers to stop.")
        try:
            self._insist(self._request_cancel)
        except KeyboardInterrupt:
            raise self._left_running("The job has not been cancelled") from None
        self._await_end()

    def _request_cancel(self) -> str | None:
        """Gives None unless the job is stopping or has ended. The service refuses to cancel one that has ended."""
        accepted = self._ask(lambda: internals.cancel_dataflow_job(self._runner, self._result.job_id()))
        if accepted:
            return "CANCELLING"
        state = self._state()
        return state if state in _ENDED else None

    def _state(self) -> str | None:
        return self._ask(lambda: self._result.state)

    def _messages(self, since: datetime | None = None) -> list[internals.JobMessage]:
        return self._ask(lambda: internals.dataflow_messages(self._runner, self._result.job_id(), since)) or []

    def _show_messages(self, has_ended: bool) -> None:
        for message in self._messages(self._shown_before):
            self._shown_before = message.time - _LOOK_BACK
            reason = reason_in(message.text)[:MOST_SHOWN_CHARACTERS]
            if reason not in self._shown and not (has_ended and message.is_error):
                self._shown.add(reason)
                notice("Warning", f"Dataflow says: {reason}", "yellow")

    def _failure(self) -> FeatmillError:
        """The last error is the reason: the work that gave an earlier one may have been retried with success."""
        errors: list[str] = []
        causes: list[str] = []
        for _ in _polls(_SECONDS_FOR_ERRORS):
            errors = [message.text for message in self._messages() if message.is_error] or errors
            causes = [text for text in errors if "Traceback" in text or not _SUMMARY.search(text)]
            if causes and (causes[-1] != errors[-1] or errors[-1].startswith("Workflow failed")):
                break  # The service has closed the list.
        cause = (causes or errors or ["It gave no reason."])[-1]
        return error_in_text(cause) or runner_failure("Dataflow", cause, self._link)

    def _insist(self, request: Callable[[], str | None]) -> str:
        for attempt in _polls(_MOST_SECONDS_REFUSED):
            if answer := request():
                return answer
            if attempt == 0:
                notice("Warning", f"Dataflow refused a request, which will be repeated: {self._refusal}", "yellow")
        raise self._left_running(f"Dataflow has refused requests for half an hour ({self._refusal})")

    def _ask(self, request: Callable[[], Answer]) -> Answer | None:
        """Gives None for a refusal. Beam repeats a request after a server's error, but not after a 429 or a 403."""
        from google.api_core.exceptions import GoogleAPIError
        from google.auth.exceptions import GoogleAuthError

        try:
            return request()
        except (GoogleAPIError, GoogleAuthError, OSError) as error:
            self._refusal = str(error)
            return None

    def _left_running(self, cause: str) -> JobLeftRunning:
        outcome = "It may still be running, and may yet publish, so its staged files stay"
        return JobLeftRunning(f"{cause}. {outcome}. Follow it or cancel it at {self._link}")


def _polls(most_seconds: float) -> Iterator[int]:
    """Counts attempts, with a growing pause between them, until the pauses add up to this long."""
    attempt, waited, seconds = 0, 0.0, 0.1
    yield attempt
    while waited < most_seconds:
        pause(seconds)
        attempt, waited = attempt + 1, waited + seconds
        seconds = min(2 * seconds, _MOST_SECONDS_BETWEEN_POLLS)
        yield attempt
