"""The saved subjects."""

from dataclasses import replace

from .. import tensor_files
from ..host import folders
from ..training.store import Shelf
from .trained import Subject

SUBJECTS = Shelf("subjects", "subject")


def find(name: str, key: str, steps: int) -> Subject | None:
    """The subject that the training `key` gave after `steps`. It is saved under `name` too."""
    if not (found := SUBJECTS.find(name, key, steps, Subject.load)):
        return None
    subject = replace(found.content, record=replace(found.content.record, name=name))
    if found.renamed:
        store(subject, key)
    return subject


def store(subject: Subject, key: str, *, snapshot: bool = False) -> None:
    """Save a subject, and its tokens as an embedding of the same name."""
    relative = SUBJECTS.relative(subject.record.name, key, len(subject.record.losses), snapshot=snapshot)
    # The embedding goes first, since the subject's file is what says that the work is done.
    tensor_files.write(folders.folders("embeddings")[0] / relative, subject.embedding, {})
    subject.save(SUBJECTS.root / relative)
