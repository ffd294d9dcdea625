"""The key by which a stored result is found again.

Users' files are named by these keys, so the order of each caller's arguments is part of the file format.
`test_stored_files.py` holds the keys of a released version.
"""

from collections.abc import Iterable
from typing import Any, NamedTuple

from ...common.files import key_of
from ..host.conditioning import hash_parts
from ..host.denoiser import Schedule
from ..host.weights import fingerprint


class Fingerprints(NamedTuple):
    """What tells one MODEL and VAE from another."""

    model: str
    schedule: str
    vae: str

    @staticmethod
    def of(model: Any, vae: Any) -> "Fingerprints":
        weights = fingerprint(model, "diffusion_model.")
        return Fingerprints(weights, Schedule(model).fingerprint(), fingerprint(vae.patcher))


def result_key(
    settings: tuple[object, ...], *, prompts: Iterable[Any] = (), data: Iterable[str | bytes] = ()
) -> str:
    """A hash of the `repr` of `settings`, of each CONDITIONING in `prompts`, and of the pictures' `data`.

    Leave the step count out. The learning rate is constant, so a short run is the start of a longer one.
    """
    return key_of(repr(settings), *hash_parts(list(prompts)), *data)
