"""Does bootstrapping work? A small model learns one look from the truth, and a second from itself."""

import argparse
import logging
import tempfile
import time
from collections.abc import Sequence
from pathlib import Path
from statistics import mean
from typing import Any

import torch
from PIL import Image, ImageDraw
from torch import Tensor
from torchvision.utils import make_grid

from ..compositing.filters import resize
from ..compositing.geometry import Extent
from ..compositing.images import to_pil
from ..models.insertion.window import Window
from ..tools.comfyui import import_comfyui
from .common import machine
from .toy_world import RESOLUTION, Pixels, Scene, new_model, prompt, render

PRETRAINING, BATCH = 1500, 8
PICTURES, HELD_OUT = 200, 40
SAMPLING = {"steps": 2, "scheduler": "sgm_uniform"}
ADAPTING = {"steps": 800, "rank": 8, "learning_rate": 1e-3}


def pretrain(model: Any, steps: int) -> None:
    """Both tasks on the `photo` look, from its truth."""
    from ..models.host.attention import PYTORCH_ATTENTION
    from ..models.host.denoiser import Schedule

    vae, schedule, unet = Pixels(), Schedule(model), model.model.diffusion_model.requires_grad_()
    optimizer = torch.optim.AdamW(unet.parameters(), fused=True)
    rate = torch.optim.lr_scheduler.OneCycleLR(optimizer, 2e-3, total_steps=steps, pct_start=0.1)
    generator, texts = torch.Generator().manual_seed(0), [prompt(task)[0][0] for task in ("insert", "remove")]

    def example(seed: int) -> tuple[Tensor, ...]:
        scene, removing = render("photo", seed), seed % 2
        window = Window.around(scene.shadowless, RESOLUTION)
        pictures = (scene.shadowless.render(), scene.truth, scene.shadowless.scene)[removing : removing + 2]
        square = Extent(RESOLUTION, RESOLUTION)
        given, wanted = (
            vae.encode(resize(window.bounds.crop(p), square).movedim(0, -1)[None]) for p in pictures
        )
        noise = torch.randn(wanted.shape, generator=generator)
        noisy, timestep, target = schedule.noised(wanted, noise, schedule.draw(generator))
        mask = (resize(window.alpha, square) > 0.5).float()[None]
        return torch.cat([noisy, mask, given], 1), timestep, texts[removing], target

    for step in range(steps):
        batch = zip(*(example(10**6 + step * BATCH + index) for index in range(BATCH)), strict=True)
        x, timestep, text, target = map(torch.cat, batch)
        loss = (unet(x, timestep, text, transformer_options=dict(PYTORCH_ATTENTION)) - target).square().mean()
        optimizer.zero_grad()
        loss.backward()
        torch.nn.utils.clip_grad_norm_(unet.parameters(), 0.1)
        optimizer.step()
        rate.step()
    optimizer.zero_grad()
    unet.requires_grad_(False)


def inserted(model: Any, scenes: Sequence[Scene]) -> list[Tensor]:
    from ..nodes.insert import BootstrappedInsert

    inputs = {"model": model, "vae": Pixels(), "positive": prompt("insert"), "resolution": RESOLUTION}
    composites = tuple(scene.shadowless for scene in scenes)
    return list(BootstrappedInsert.execute(composite=composites, **inputs, **SAMPLING).args[0].movedim(-1, 1))


def error(pictures: Sequence[Tensor], scenes: Sequence[Scene]) -> float:
    """All error in the picture, in 8-bit levels, over the area of the true shadow."""
    return mean(
        255 * float((found - scene.truth).abs().sum() / (scene.truth != scene.shadowless.render()).sum())
        for found, scene in zip(pictures, scenes, strict=True)
    )


def bootstrap(model: Any, seed: int) -> tuple[int, dict[str, Any]]:
    """The pack's three nodes, which see only finished `cartoon` pictures and their subjects' masks."""
    from ..nodes.adapt import AdaptInsertModel
    from ..nodes.pairs import FilterPairs, MakePairs

    scenes = [render("cartoon", 1000 * (seed + 1) + index) for index in range(PICTURES)]
    shared = {"model": model, "vae": Pixels(), "seed": seed}
    (pairs,) = MakePairs.run(
        **shared,
        **SAMPLING,
        images=[scene.truth.movedim(0, -1)[None] for scene in scenes],
        masks=[scene.shadowless.mask() for scene in scenes],
        positive=prompt("remove"),
        negative=None,
        name=str(seed),
        cfg=1,
        sampler_name="euler",
        resolution=RESOLUTION,
        erase=False,
        mask_marks="subject",
    ).args
    kept = FilterPairs.execute(pairs=pairs).args[0]
    inputs = shared | ADAPTING | {"insert": prompt("insert"), "remove": prompt("remove")}
    return len(kept), {
        name: AdaptInsertModel.execute(pairs=chosen, **inputs).args[0]
        for name, chosen in (("after", kept), ("no filter", pairs))
    }


def save_picture(rows: dict[str, Sequence[Tensor]], path: Path) -> None:
    grid = to_pil(make_grid([picture for row in rows.values() for picture in row[:8]], 8, 1))
    page = Image.new("RGB", (110 + 2 * grid.width, 2 * grid.height), "white")
    page.paste(grid.resize((2 * grid.width, 2 * grid.height), Image.Resampling.NEAREST), (110, 0))
    for index, name in enumerate(rows):
        ImageDraw.Draw(page).text((8, (index + 0.4) * page.height / len(rows)), name, "black", font_size=16)
    path.parent.mkdir(parents=True, exist_ok=True)
    page.save(path, optimize=True)


@torch.inference_mode()
def measure(model: Any, seeds: int, picture: Path) -> None:
    photos, scenes = ([render(look, seed) for seed in range(HELD_OUT)] for look in ("photo", "cartoon"))
    rows = {"no shadow": [scene.shadowless.render() for scene in scenes], "before": inserted(model, scenes)}
    bare = error([scene.shadowless.render() for scene in photos], photos)
    print(f"First look: {error(inserted(model, photos), photos):.1f}; with no shadow {bare:.1f}")
    print(
        f"Second look: before {error(rows['before'], scenes):.1f}; "
        f"with no shadow {error(rows['no shadow'], scenes):.1f}"
    )
    for seed in range(seeds):
        kept, models = bootstrap(model, seed)
        results = {name: inserted(adapted, scenes) for name, adapted in models.items()}
        scores = ", ".join(f"{name} {error(found, scenes):.1f}" for name, found in results.items())
        print(f"Seed {seed}: kept {kept} of {PICTURES}; {scores}", flush=True)
        rows = rows | results if seed == 0 else rows
    save_picture(rows | {"truth": [scene.truth for scene in scenes]}, picture)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--picture", type=Path, default=Path("output", "bootstrapping.png"))
    arguments, started = parser.parse_args(), time.monotonic()
    import_comfyui("--cpu", "--use-pytorch-cross-attention")
    import comfy.utils
    import folder_paths

    comfy.utils.set_progress_bar_enabled(False)
    logging.disable(logging.WARNING)
    model = new_model()
    pretrain(model, PRETRAINING)
    with tempfile.TemporaryDirectory() as folder:
        folder_paths.set_output_directory(folder)
        folder_paths.set_temp_directory(folder)
        folder_paths.add_model_folder_path("loras", folder, is_default=True)
        measure(model, 3, arguments.picture)
    print(
        f"{(time.monotonic() - started) / 60:.1f} minutes, {time.process_time() / 60:.1f} of CPU, "
        f"on {machine()}"
    )


if __name__ == "__main__":
    main()
