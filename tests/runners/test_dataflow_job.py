"""Following a job through Beam's real client, against a mock that refuses requests. Pauses take no time here."""

import pytest

from featmill import DataError
from featmill.errors import JobLeftRunning
from featmill.pipelines.runners import dataflow_job
from tests.runners.dataflow_mock import submit

pytestmark = pytest.mark.usefixtures("only_loopback")
RETRIED = "Traceback (most recent call last):\nfeatmill.errors.DataError: Can't read a: 503. [while running 'Read']"


@pytest.fixture
def wait(service, monkeypatch):
    """Waits for a new job. Each pause calls `meanwhile` with the seconds that have been paused in all."""

    def waiting(meanwhile=lambda seconds: None):
        pauses = []

        def pause(seconds):
            pauses.append(seconds)
            meanwhile(sum(pauses))

        monkeypatch.setattr(dataflow_job, "pause", pause)
        dataflow_job.DataflowJob(*submit(service), "the link").wait()

    return waiting


def ctrl_c(times):
    presses = iter(range(times))

    def meanwhile(_):
        if next(presses, None) is not None:
            raise KeyboardInterrupt

    return meanwhile


@pytest.mark.parametrize("kind", ["poll", "messages"])
def test_refusals_leave_a_healthy_job_to_finish(service, wait, kind):
    service.refusals[kind] = 2
    wait()
    assert (service.state, service.refusals[kind]) == ("JOB_STATE_DONE", 0)


def test_a_cancel_is_repeated_until_it_is_accepted(service, wait):
    service.ending = "running"
    service.refusals.update(poll=3, cancel=3)
    with pytest.raises(KeyboardInterrupt):
        wait(ctrl_c(1))
    assert service.state == "JOB_STATE_CANCELLED"


def test_a_job_that_ends_by_itself_needs_no_cancel(service, wait):
    service.refusals["cancel"] = 1_000
    with pytest.raises(KeyboardInterrupt):
        wait(ctrl_c(1))
    assert service.state == "JOB_STATE_DONE"


def test_a_second_ctrl_c_says_that_the_job_runs_on(service, wait):
    service.ending = "running"
    service.refusals["cancel"] = 1_000
    with pytest.raises(JobLeftRunning, match=r"has not been cancelled.* cancel it at the link"):
        wait(ctrl_c(2))
    assert service.state == "JOB_STATE_RUNNING"


def test_warnings_are_shown_once_and_while_the_job_runs(service, wait, capsys):
    service.ending, service.warnings, service.errors = "running", ["Quota\x1b[2J exceeded."], [RETRIED]
    shown = []

    def meanwhile(seconds):
        if seconds > 1:
            shown.append(capsys.readouterr().err)
            service.ending = "run"

    wait(meanwhile)
    assert shown[0].count("Dataflow says: Quota\\u001b[2J exceeded.") == shown[0].count("Can't read a: 503.") == 1
    assert "Dataflow says" not in capsys.readouterr().err


def test_a_poll_leaves_out_the_old_warnings(service, wait, capsys):
    service.ending = "running"

    def meanwhile(_):
        service.warnings.append(f"Warning {len(service.warnings)}.")
        service.ending = "run" if len(service.warnings) == 12 else "running"

    wait(meanwhile)
    assert capsys.readouterr().err.count("Dataflow says") == 12
    assert max(service.listed.values()) <= 4


def test_the_reason_is_not_an_error_that_was_retried(service, wait):
    service.errors, service.ending = [RETRIED], "The workers' disks are full."
    with pytest.raises(DataError, match="job failed: The workers' disks are full"):
        wait()


@pytest.mark.parametrize("listed_at_first", [[], [RETRIED], ["Workflow failed."]])
def test_a_reason_that_is_listed_late(service, wait, listed_at_first):
    service.state, service.errors = "JOB_STATE_FAILED", listed_at_first

    def meanwhile(seconds):
        if seconds > 45:
            service.errors = [*listed_at_first, "Workflow failed. Causes: no worker started."]

    with pytest.raises(DataError, match="no worker started"):
        wait(meanwhile)
