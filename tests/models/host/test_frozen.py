"""What each autograd function saves. `test_training_parity.py` checks their gradients."""

import pytest
import torch
from comfy.ldm.modules.attention import GEGLU

from magic_insert.models.host import frozen
from magic_insert.models.host.denoiser import Denoiser
from magic_insert.models.training.lora import ATTENTION, add_lora
from networks import build_model, context_width, with_saved_bytes


def test_the_convolution_and_the_gate_save_what_their_docstrings_say(monkeypatch):
    denoiser = Denoiser(build_model(depths=(0, 2, 10), dtype=torch.bfloat16))
    add_lora(denoiser, f".*{ATTENTION}", 1, 0, torch.device("cpu"))  # rank 1, since the UNet is narrow
    inputs = (
        torch.zeros(1, 4, 128, 128),
        torch.ones(1),
        torch.zeros(1, 77, context_width("sdxl")).bfloat16(),
    )

    def activations():
        vector = torch.zeros(1, 2816, dtype=torch.bfloat16, requires_grad=True)
        return with_saved_bytes(denoiser, lambda: denoiser(*inputs, y=vector))[1]

    ours = activations()
    for layer, plain, more in ((frozen.Conv2d, torch.nn.Conv2d, 0.07), (frozen.GatedGelu, GEGLU, 0.18)):
        with monkeypatch.context() as patch:
            patch.setattr(layer, "forward", plain.forward)
            assert activations() / ours - 1 == pytest.approx(more, abs=0.02)


def test_no_converted_copy_of_an_fp8_weight_is_kept():
    layer = frozen.Linear(64, 64, bias=False).requires_grad_(False).to(torch.float8_e4m3fn)
    x = torch.ones(1, 64, dtype=torch.bfloat16, requires_grad=True)
    assert with_saved_bytes(layer, lambda: layer(x))[1] == 0
    assert with_saved_bytes(layer, lambda: x @ layer.weight.to(x.dtype).T)[1] == 2 * layer.weight.nbytes
