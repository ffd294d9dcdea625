from ..compositing.errors import MagicInsertError


class UnsupportedModelError(MagicInsertError):
    pass


class ModelFileError(MagicInsertError):
    """A file is missing, damaged, or not what its input takes."""


class TrainingError(MagicInsertError):
    pass
