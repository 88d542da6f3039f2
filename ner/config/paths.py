"""The sources and the paths that a config names."""

import glob
from dataclasses import replace
from pathlib import Path
from typing import TypeVar

from ner.config.sections import Config, DataConfig, StageConfig
from ner.data.corpora import WELL_KNOWN, with_split
from ner.data.source import Source

HasSources = TypeVar("HasSources", DataConfig, StageConfig)


def with_absolute_paths(config: Config) -> Config:
    """Makes the paths of data absolute, so that a stored config works from any folder."""
    unlabelled = tuple(map(_absolute_source, config.teacher.unlabelled))
    terms = config.teacher.terms and absolute_path(config.teacher.terms)
    teacher = replace(config.teacher, unlabelled=unlabelled, terms=terms)
    after = config.continual.after and absolute_path(config.continual.after)
    continual = replace(config.continual, stages=tuple(map(absolute_sources, config.continual.stages)), after=after)
    return replace(config, data=absolute_sources(config.data), teacher=teacher, continual=continual)


def absolute_sources(settings: HasSources) -> HasSources:
    return replace(
        settings,
        train=tuple(map(_absolute_source, settings.train)),
        dev=settings.dev and tuple(map(_absolute_source, settings.dev)),
        test=settings.test and tuple(map(_absolute_source, settings.test)),
    )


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
