"""The sources and the paths that a config names."""

import glob
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import TypeVar

from ner.config.sections import Config, DataConfig, StageConfig
from ner.data.corpora import WELL_KNOWN, with_split
from ner.data.source import Source

HasSources = TypeVar("HasSources", DataConfig, StageConfig)


def with_absolute_paths(config: Config) -> Config:
    """Makes the paths of data absolute, so that a stored config works from any folder."""
    teacher = replace(config.teacher, terms=config.teacher.terms and absolute_path(config.teacher.terms))
    continual = replace(config.continual, after=config.continual.after and absolute_path(config.continual.after))
    linking = replace(config.linking, vocabulary=config.linking.vocabulary and absolute_path(config.linking.vocabulary))
    return map_sources(replace(config, teacher=teacher, continual=continual, linking=linking), _absolute_source)


def map_sources(config: Config, change: Callable[[Source], Source]) -> Config:
    """Returns the config with each of its sources changed."""

    def changed(settings: HasSources) -> HasSources:
        dev = settings.dev and tuple(map(change, settings.dev))
        test = settings.test and tuple(map(change, settings.test))
        return replace(settings, train=tuple(map(change, settings.train)), dev=dev, test=test)

    teacher = replace(config.teacher, unlabelled=tuple(map(change, config.teacher.unlabelled)))
    continual = replace(config.continual, stages=tuple(map(changed, config.continual.stages)))
    return replace(config, data=changed(config.data), teacher=teacher, continual=continual)


def _absolute_source(source: Source) -> Source:
    source = with_split(source)
    return source if source.path in (*WELL_KNOWN, "sample") else replace(source, path=absolute_path(source.path))


def absolute_path(name: str) -> str:
    """Makes a local path or pattern absolute. Any other name, such as one on the Hub, stays as it is."""
    path = Path(name).expanduser()
    return str(path.absolute()) if path.exists() or glob.glob(str(path)) else name


def sources_of(config: Config) -> list[Source]:
    """Returns every source that a config names."""
    sources = list(config.teacher.unlabelled)
    sections: list[DataConfig | StageConfig] = [config.data, *config.continual.stages]
    for section in sections:
        sources += [*section.train, *(section.dev or ()), *(section.test or ())]
    return sources
