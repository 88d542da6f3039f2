"""Read a file or a folder: decide which files are wanted, and hand each to the reader of its format."""

import re
from collections import defaultdict
from dataclasses import replace
from pathlib import Path

from ner.data.formats import arrow, read_file
from ner.data.formats.common.file import InputFile
from ner.data.source import SPLIT_WORDS, Corpus, flag, pick_splits, standard_split
from ner.text.document import Document

NOT_DATA = re.compile(
    r"(readme|licen[cs]e)(\.md|\.rst)?|thumbs\.db|desktop\.ini|.*\.conf|(\.|~\$|__macosx|__pycache__).*"
    r"|(relation_names|rel_info)\.json|.*\.partial"
)
# These words may stand beside "train" or "test" in a split's name without making it the name of something else.
GENERIC_WORDS = frozenset({"data", "dataset", "set", "split", "corpus", "ner", "gold", "of", "bio", "conll"})


def read_path(path: Path, corpus: Corpus, split: str | None, root: Path | None = None) -> list[Document]:
    """Read a file, or a folder and all below it. Within the folder `root`, a file of plain text is one document."""
    if path.is_dir():
        return read_folder(path, corpus, split, root or path)
    document_id = path.relative_to(root).as_posix().removesuffix(".gz").removesuffix(".txt") if root else None
    return read_file(InputFile.load(path, corpus, split, document_id), corpus)


def folder_entries(folder: Path) -> list[Path]:
    """List a folder in order, without hidden files, licences and the like."""
    return sorted(path for path in folder.iterdir() if not NOT_DATA.fullmatch(path.name.lower()))


def read_folder(folder: Path, corpus: Corpus, split: str | None, root: Path) -> list[Document]:
    corpus.where = str(folder)
    if arrow.is_saved_dataset(folder):
        return arrow.read_saved_dataset(folder, corpus, split)
    entries = folder_entries(folder)
    if any(path.suffix == ".ann" for path in entries):
        return read_brat_folder(folder, entries, corpus, root)

    names = [path.name for path in entries]
    if split and (splits := find_splits(names, corpus)):
        picked = pick_splits(splits, split, corpus)
        for name in names:
            if name not in splits:
                corpus.remark("file beside the splits, not read", 0, f"{name!r}; to read it, use {flag('split', name)}")
        entries = [folder / name for name in picked]
        split = None
    return [document for path in entries for document in read_path(path, corpus, split, root)]


def find_splits(names: list[str], corpus: Corpus) -> list[str]:
    """Pick out the names that are a folder's splits. There are none if the folder is to be read whole.

    A split's word in a name is not enough, as `blood_test.txt` shows. It must be all that the name says, or all that
    it differs by from another split's name.
    """
    with_a_split_word = [name for name in names if standard_split(name)]
    by_subject = defaultdict(list)
    for name in with_a_split_word:
        by_subject[subject_of(name)].append(name)
    sure = []
    for subject, group in by_subject.items():
        has_several_splits = len(set(map(standard_split, group))) > 1
        if has_several_splits or (not subject and 2 * len(with_a_split_word) >= len(names)):
            sure += group

    asked = corpus.source.split
    if sure or asked:
        # A looser name then counts too, for a split that has no other: wnut17train.conll beside emerging.dev.conll.
        covered = set(map(standard_split, sure))
        return [name for name in names if name in (*sure, asked) or standard_split(name) not in (*covered, None)]
    if len(set(map(standard_split, with_a_split_word))) == len(names) > 1:
        corpus.remark("files taken for splits by a word in their names", 0, ", ".join(map(repr, names)))
        return names
    if with_a_split_word:
        detail = f"if {with_a_split_word[0]!r} is a split, give each split's file by its own path"
        corpus.remark("folder read whole, since its names do not show splits", 0, detail)
    return []


def subject_of(name: str) -> tuple[str, ...]:
    """Return the words of a name other than its split, its extension and generic ones: `eng.train` gives `eng`."""
    before, after = SPLIT_WORDS[standard_split(name) or ""].split(name.lower(), maxsplit=1)
    words = re.findall(r"[^\W\d_]+", f"{before} {after.partition('.')[0]}")
    return tuple(word for word in words if word not in GENERIC_WORDS)


def read_brat_folder(folder: Path, entries: list[Path], corpus: Corpus, root: Path) -> list[Document]:
    """Read each pair once, and also each text that lacks its annotations, since that ruins it."""
    source = corpus.source
    documents = []
    for path in entries:
        if path.is_dir():
            documents += read_path(path, corpus, None, root)
        elif path.suffix == ".ann" or (path.suffix == ".txt" and not path.with_suffix(".ann").exists()):
            corpus.source = replace(source, format="brat")
            documents += read_path(path, corpus, None, root)
            corpus.source = source
        elif path.suffix != ".txt":
            corpus.where = str(folder)
            corpus.remark("file in a brat folder that is neither .txt nor .ann, not read", 0, repr(path.name))
    return documents
