"""Trains the network that reads a scene's light, and writes its weights into the pack."""

import random
from typing import cast

import torch
from safetensors.torch import save_file
from torch import Tensor
from torch.nn import functional as F

from ...compositing.lighting.network import WEIGHTS, LightNetwork, directions, elevations
from .photos import photos

WORLDS, STEPS, BATCH = 6000, 5500, 64
AROUND, ABOVE = 8.0, 0.17  # how widely a label spreads: a concentration, and a deviation in radians


def varied(pixels: Tensor, maps: Tensor, lights: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """Mirrored, cropped and graded, as cameras and painters differ."""
    count, pictures, lights = len(pixels), pixels.float().div_(255), lights.clone()
    pictures[::2], maps[::2] = pictures[::2].flip(-1), maps[::2].flip(-1)
    lights[::2, 0] *= -1
    side, step = maps.shape[-1], pixels.shape[-1] // maps.shape[-1]
    rows, columns = random.choice(
        ((side, side), (side - 4, side), (side - 4, side), (side - 6, side), (side, side - 4))
    )
    top, left = random.randint(0, side - rows), random.randint(0, side - columns)
    maps = maps[..., top : top + rows, left : left + columns].float()
    pictures = pictures[..., top * step : (top + rows) * step, left * step : (left + columns) * step]

    def each(low: float, high: float, channels: int = 1) -> Tensor:
        return torch.empty(count, channels, 1, 1).uniform_(low, high)

    grey = pictures.mean(1, keepdim=True)
    pictures = grey.lerp(pictures, each(-0.2, 1.8).clamp_(min=0)).mul_(each(0.88, 1.12, 3) * each(0.85, 1.6))
    pictures = pictures.add_(each(-0.2, 0.05)).add_(torch.rand_like(grey).sub_(0.5).mul_(each(0, 0.3) ** 2))
    return pictures.clamp_(0, 1).contiguous(memory_format=torch.channels_last), maps, lights


def loss_of(network: LightNetwork, pictures: Tensor, maps: Tensor, lights: Tensor) -> Tensor:
    with torch.autocast("cpu", torch.bfloat16):
        answer = network(pictures)
    turn, rise, kind = lights.T
    # Under a high sun a shadow hardly shows its direction.
    around = (directions() - turn[:, None]).cos() * (AROUND * rise.cos()[:, None])
    above = -(((elevations() - rise[:, None]) / ABOVE) ** 2) / 2
    wanted = (around[:, :, None] + above[:, None]).flatten(1) * (kind > 0)[:, None]
    return torch.stack(
        [
            F.kl_div(answer.sky.flatten(1).log_softmax(1), wanted.softmax(1), reduction="batchmean"),
            F.cross_entropy(answer.kind, kind.long(), label_smoothing=0.05),
            F.binary_cross_entropy_with_logits(answer.maps, maps) * 3,
        ]
    )


def main() -> None:
    made = [photo for seed in range(WORLDS) for photo in photos(seed)]
    data = [torch.stack([each.pixels for each in made]), torch.stack([each.maps for each in made])]
    data.append(torch.tensor([each.light for each in made]))
    torch.manual_seed(0)
    random.seed(0)
    network = LightNetwork().to(memory_format=torch.channels_last)
    kernels = [each for each in network.parameters() if each.shape[2:] == (3, 3)]
    # Muon halves the steps that it takes, but wants each kernel as a matrix.
    matrices = [each.detach().permute(0, 2, 3, 1).flatten(1) for each in kernels]
    others = [each for each in network.parameters() if each.shape[2:] != (3, 3)]
    optimisers = [torch.optim.Muon(matrices, 0.02, 0.03), torch.optim.AdamW(others, 4e-3, fused=True)]
    schedules = [torch.optim.lr_scheduler.LinearLR(each, 1, 0, STEPS) for each in optimisers]
    for step in range(STEPS):
        chosen = torch.randint(len(made), (BATCH,))
        losses = loss_of(network, *varied(*(each[chosen] for each in data)))
        network.zero_grad()
        losses.sum().backward()
        for matrix, kernel in zip(matrices, kernels, strict=True):
            matrix.grad = cast(Tensor, kernel.grad).permute(0, 2, 3, 1).flatten(1)
        for optimiser, schedule in zip(optimisers, schedules, strict=True):
            optimiser.step()
            schedule.step()
        if step % 500 == 0:
            print(
                f"Step {step} on {len(made)} pictures: losses {losses.detach().numpy().round(2)}", flush=True
            )
    save_file({name: each.half().contiguous() for name, each in network.state_dict().items()}, WEIGHTS)


if __name__ == "__main__":
    main()
