"""One way to show a picture to an insertion model of any family, for sampling and for training."""

from __future__ import annotations

from copy import copy
from typing import Any

from torch import Tensor
from torch.nn import functional as F

from ...common.errors import UnsupportedModelError
from ..host import conditioning, sampling
from ..host.family import Role, role_of


class Editor:
    """An edit, inpainting or plain model with its VAE. `prompts` are only checked against the model."""

    def __init__(self, node: str, model: Any, vae: Any, *, allow_plain: bool = False, **prompts: Any) -> None:
        self.model, self.vae, self.role = model, vae, role_of(model, node)
        if self.role is Role.PLAIN and not allow_plain:
            raise UnsupportedModelError(
                f"{node} takes an edit or inpainting model. A plain checkpoint cannot be shown a picture."
            )
        sampling.check_vae(model, vae)
        conditioning.check_text(model, **prompts)

    def graded(self) -> Editor:
        """For a `free` mask of greys: a pixel is then free for that share of the steps, the last ones."""
        graded = copy(self)
        graded.model = sampling.with_graded_masks(self.model)
        return graded

    def conditioning_for(self, prompt: Any, latent: Tensor, mask: Tensor) -> Any:
        """`prompt` with the picture to change. Only an inpainting model is given the subject's mask."""
        if not prompt or self.role is Role.PLAIN:
            return prompt
        if self.role is Role.EDIT:
            return conditioning.with_reference(prompt, latent)
        small = F.adaptive_max_pool2d((mask > 0.5).float(), latent.shape[-2:])
        return conditioning.with_channels(prompt, latent, small)

    def edit(
        self,
        picture: Tensor,
        mask: Tensor,
        positive: Any,
        negative: Any,
        settings: sampling.Sampling,
        start: Tensor | None = None,
        free: Tensor | None = None,
    ) -> Tensor:
        """The model's version of `picture`. Sampling begins at `start`, and changes it only where `free`."""
        latent = sampling.encode(self.vae, picture)
        positive, negative = (self.conditioning_for(prompt, latent, mask) for prompt in (positive, negative))
        first = latent if start is None else sampling.encode(self.vae, start)
        return sampling.decode(
            self.vae, sampling.sample(self.model, positive, negative, first, free, settings)
        )
