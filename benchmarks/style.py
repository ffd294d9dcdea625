"""What Style Inject adds to a guided sampling step of full-size SDXL, with seeded weights."""

import tempfile
from statistics import median
from typing import Any

import torch

from ..models import catalog
from ..tools import seeded
from ..tools.comfyui import PACK
from .common import machine
from .workers import DEVICE, DTYPE, now, start_host

SIDE, STEPS = (1024, 20) if DEVICE == "cuda" else (512, 2)


@torch.inference_mode()
def main() -> None:
    with tempfile.TemporaryDirectory() as base:
        start_host(base)
        import comfy.sd

        from ..models.host import attention, sampling
        from ..models.host.family import Family
        from ..models.style.injection import BLOCKS

        seeded.write_models(folder := PACK / ".cache" / "seeded-full", "full", checkpoint_only=True)
        path = str(folder / catalog.SDXL.folder / catalog.SDXL.name)
        model = comfy.sd.load_checkpoint_guess_config(path, output_vae=False, output_clip=False)[0]
        chosen = (BLOCKS["style"] or {})[Family.SDXL]
        sites = {
            site: width for site, (width, _) in attention.cross_attention(model).items() if site[:2] in chosen
        }
        styled = attention.with_extra_attention(
            model, {s: torch.randn(2, 2, 1, 8, w) for s, w in sites.items()}, 0, 1
        )

        # The addition is far below the noise between two steps, so it is timed where it happens.
        added, steps = [0.0], []

        def timed(function: Any, sign: int) -> Any:
            def call(*arguments: Any) -> Any:
                start, result = now(), function(*arguments)
                added[-1] += sign * (now() - start)
                return result

            return call

        def step(run: Any, call: dict[str, Any]) -> Any:
            added.append(0.0)
            start, result = now(), run(call["input"], call["timestep"], **call["c"])
            steps.append(now() - start)
            return result

        patches = styled.model_options["transformer_options"]["patches_replace"]["attn2"]
        for site, patch in patches.items():
            patch.previous, patches[site] = timed(patch.previous, -1), timed(patch, 1)
        styled.set_model_unet_function_wrapper(step)
        positive, negative = (
            [[torch.randn(1, 77, 2048), {"pooled_output": torch.randn(1, 1280)}]] for _ in range(2)
        )
        settings = sampling.Sampling(0, STEPS, 5, "euler", "simple")
        sampling.sample(styled, positive, negative, torch.zeros(1, 4, SIDE // 8, SIDE // 8), None, settings)
    share = median(added[1:]) / median(steps)
    print(
        f"{machine()}, {DTYPE}, {SIDE} px: {median(added[1:]):.3f} s of a {median(steps):.1f} s "
        f"step, {share:.2%}"
    )


if __name__ == "__main__":
    main()
