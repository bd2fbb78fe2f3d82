"""Beam's local engine, made to run each bundle twice at once, as Dataflow does with one that is slow."""

from multiprocessing.pool import ThreadPool

from apache_beam.runners.portability.fn_api_runner import fn_runner

# Beam would wait for ever for a worker that has died.
_MOST_SECONDS = 600


class BackupRunner(fn_runner.FnApiRunner):
    """Two workers get each bundle. What one of them gives is dropped, and neither may fail."""

    def run_stages(self, *arguments):
        self._num_workers = 2
        return super().run_stages(*arguments)

    def _get_bundle_manager(self, context):
        # Beam's own file sink, with which tf.Transform writes a vocabulary, fails the attempt that renames second.
        if any("FinalizeWrite" in transform.unique_name for transform in context.stage.transforms):
            return super()._get_bundle_manager(context)
        return _Twice(context, self.get_cache_token_generator(static=False))


class _Twice:
    def __init__(self, context, cache_tokens):
        self.context, self.cache_tokens = context, cache_tokens

    def process_bundle(self, inputs, outputs, timers, timer_outputs):
        elements = {name: list(buffer) for name, buffer in inputs.items()}

        def attempt(is_dropped):
            manager = fn_runner.BundleManager(self.context, cache_token_generator=self.cache_tokens)
            return manager.process_bundle(elements, outputs, timers, timer_outputs, dry_run=is_dropped)

        with ThreadPool(2) as attempts:  # Beam gives bundles to its workers in turn.
            kept, _ = attempts.map_async(attempt, (False, True), 1).get(_MOST_SECONDS)
        return kept
