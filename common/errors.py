"""Errors that the artist can act on. Each message names the cause and the way out."""


class MagicInsertError(ValueError):
    pass


class LimitError(MagicInsertError):
    """An input is past a limit that the docs state."""


class MismatchError(MagicInsertError):
    """Two inputs do not go together."""


class NoSubjectError(MagicInsertError):
    def __init__(self, reason: str) -> None:
        super().__init__(
            f"No subject was found: {reason}. Wire the subject's mask into `mask`, from "
            "RemoveBackground or from LoadImage with a transparent PNG."
        )


class BusyBackdropError(NoSubjectError):
    def __init__(self) -> None:
        super().__init__("the backdrop is not plain enough to cut the subject from")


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
