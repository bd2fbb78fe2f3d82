"""The kinds of warning, and the `warnings` section."""

import re
from typing import Annotated, Literal, get_args

from pydantic import BeforeValidator, Discriminator, Tag

from featmill.options import Names, Options, as_list, expand_ranges

Topic = Literal[
    "leak",
    "absent class",
    "giveaway",
    "drift",
    "high OOV",
    "constant",
    "id-like",
    "absent column",
    "input",
    "join",
    "split",
    "vocabulary",
    "fit",
    "serving",
    "gate",
    "other",
]


def _as_spelled_here(given: object) -> object:
    """Takes `high_oov` for `high OOV`."""
    topics = (topic for topic in get_args(Topic) if re.sub("[ -]", "_", topic.lower()) == str(given).lower())
    return next(topics, given)


def _form(entry: object) -> str:
    return "<of features>" if isinstance(entry, dict) else "<kind>"


GivenTopic = Annotated[Topic, BeforeValidator(_as_spelled_here)]
_Ignored = Annotated[
    Annotated[GivenTopic, Tag("<kind>")] | Annotated[dict[GivenTopic, Names], Tag("<of features>")],
    Discriminator(_form),
]


class Warnings(Options):
    """Warnings that are known. [report.md](report.md#warnings) lists the kinds."""

    ignore: Annotated[list[_Ignored], BeforeValidator(as_list, json_schema_input_type=list[_Ignored] | _Ignored)] = []
    """Kinds, or `{KIND: FEATURES}`, that the summary leaves out and the gate passes. The manifest keeps them."""

    def ignores(self, topic: Topic, feature: str | None) -> bool:
        of_features = (entry.get(topic, []) for entry in self.ignore if isinstance(entry, dict))
        return topic in self.ignore or any(feature in expand_ranges(names) for names in of_features)
