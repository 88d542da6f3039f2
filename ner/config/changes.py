"""Which changes to a config would make a resumed run a different one."""

from dataclasses import replace

from ner import schema
from ner.config.paths import sources_of
from ner.config.sections import Config

# These change nothing that is learnt, or else they change the data, which is compared by its content.
FREE_KEYS = (
    *("data.train", "data.dev", "data.test", "data.language", "data.dev_fraction", "data.test_fraction"),
    *("continual.stages", "continual.after", "teacher.terms", "teacher.unlabelled", "ordering.cache"),
    "linking.vocabulary",
    *("train.accumulation", "train.activation_checkpointing", "train.compile", "train.device"),
    *("train.log_every", "train.save_every", "tracking.tensorboard", "tracking.wandb", "train.auto", "chosen"),
)
FREE_BEFORE_THE_FIRST_SAVE = ("teacher.confidence", "teacher.temperature")  # the teacher's output can be put to new use
# These source options decide the folds, the recipe and what is scored, even where they leave every document as it is.
LASTING_OPTIONS = ("group", "drop", "types", "noisy")


def changed_settings(config: Config, given: Config, resolved: Config, has_trained: bool) -> list[str]:
    """Describes each setting of `config` that differs both from a run's config as `given` and from it as `resolved`."""
    now, was, became = (_settings(item) for item in (config, given, resolved))
    free = {
        *FREE_KEYS,
        *(() if has_trained else FREE_BEFORE_THE_FIRST_SAVE),
        *(() if given.data.folds else ["data.seed"]),
    }
    return [
        f"{key} was {was.get(key, 'not set')} and is now {now.get(key, 'not set')}"
        for key in was | now
        if key not in free and now.get(key) not in (was.get(key), became.get(key))
    ]


def _settings(config: Config) -> dict[str, object]:
    settings = schema.flatten(schema.plain(config))
    for name in LASTING_OPTIONS:
        values = {str(value) for source in sources_of(config) if (value := getattr(source, name))}
        settings[f"the source option {name}"] = ", ".join(sorted(values)) or "not set"
    return settings


def asks_for_the_same_data(config: Config, other: Config) -> bool:
    """Tells whether two configs would make the same data sets from the same files, wherever those files are."""

    def request(config: Config) -> object:
        sources = [replace(source, path="") for source in sources_of(config)]
        return sources, replace(config.data, train=(), dev=(), test=())

    return request(config) == request(other)
