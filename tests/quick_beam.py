"""Halves the fixed cost of a pipeline in the tests' process, where hundreds are run. Subprocesses get Beam as it is.

For each pipeline Beam inspects the same few signatures 18,000 times, parses the source of each function again, and
walks all modules to weigh each side input.
"""

import functools
import inspect
import sys


@functools.cache
def install():
    from apache_beam.runners.worker import statecache
    from apache_beam.transforms import core, userstate

    core._get_function_body_without_inners = _cached_by_code(core._get_function_body_without_inners)
    userstate.get_dofn_specs = _cached_by_class_and_defaults(userstate.get_dofn_specs)
    statecache.get_deep_size = sys.getsizeof  # The weight only bounds a cache that ends with its pipeline.


def _cached_by_code(find_body):
    cached = functools.cache(find_body)
    return lambda function: cached(inspect.unwrap(function).__code__)


def _cached_by_class_and_defaults(find_specs):
    """A DoFn declares its state and timers as defaults: of its class's methods, or of the function that it wraps."""
    stateless = set()

    def find_specs_once(dofn):
        key = type(dofn), *map(type, dofn.get_function_arguments("process")[1])
        if key in stateless:
            return set(), set()
        states, timers = find_specs(dofn)
        if not states and not timers:
            stateless.add(key)
        return states, timers

    return find_specs_once
