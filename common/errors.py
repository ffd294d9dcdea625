"""Errors that the artist can act on. Each message names the cause and the way out."""


class MagicInsertError(ValueError):
    pass


class LimitError(MagicInsertError):
    """An input is past a limit that the docs state."""


class MismatchError(MagicInsertError):
    """Two inputs do not go together."""


class NoSubjectError(MagicInsertError):
    """`reason` is a clause."""

    def __init__(self, reason: str, remedy: str = "") -> None:
        remedy = remedy or "Mark it in Select Subject, or with RemoveBackground, and use that for `mask`."
        super().__init__(f"No subject was found: {reason}. {remedy}")
        self.reason = reason


class BusyBackdropError(NoSubjectError):
    def __init__(self) -> None:
        super().__init__("the backdrop is not plain enough to cut the subject from")


class UnclearOutlineError(NoSubjectError):
    """The backdrop is plain, but cutting the subject from it would be a guess."""


class PairError(MagicInsertError):
    pass


class AmbiguousMaskError(MagicInsertError):
    pass


class OutsideSceneError(MagicInsertError):
    pass


class UnsupportedModelError(MagicInsertError):
    pass


class ModelFileError(MagicInsertError):
    """A file is missing, damaged, or not what its input takes."""


class TrainingError(MagicInsertError):
    pass


class PicksError(MagicInsertError):
    pass


class BusyError(MagicInsertError):
    """It will work once the queue is done."""
