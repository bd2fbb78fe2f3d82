"""Beam's in-process engine, with a cure for one way in which its scheduler stalls."""

from typing import Any

from apache_beam.runners.portability.fn_api_runner import FnApiRunner
from apache_beam.utils.timestamp import MAX_TIMESTAMP


class PatientFnApiRunner(FnApiRunner):
    """Beam lets a Flatten start only once every reader of its producers' inputs has run. Where such a reader needs the
    Flatten's result, as in tf.Transform's later phases, the job ends with "watermark-pending bundles did not execute".

    At that point, and no earlier, this counts each stage that has run and has no bundle left as finished.
    """

    def __init__(self) -> None:
        super().__init__()
        self._have_run: set[str] = set()

    def _execute_bundle(self, context: Any, bundle_context: Any, bundle_input: Any) -> Any:
        self._have_run.add(bundle_context.stage.name)
        return super()._execute_bundle(context, bundle_context, bundle_input)

    def _schedule_ready_bundles(self, context: Any) -> None:
        super()._schedule_ready_bundles(context)
        if len(context.queues.ready_inputs):
            return
        waiting = {stage for (stage, _), _ in context.queues.watermark_pending_inputs._q}
        for stage in self._have_run - waiting:
            context.watermark_manager.get_stage_node(stage).output_watermark = lambda: MAX_TIMESTAMP
        super()._schedule_ready_bundles(context)
