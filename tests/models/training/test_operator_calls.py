"""A step's operator calls against diffusers + peft's, in bf16 at the real depths. `-s` prints them.

The networks are narrow, which changes no count. Each step has its backward pass and its optimiser.
"""

import torch
from diffusers import Flux2Transformer2DModel
from peft import LoraConfig
from steps import denoiser_step, subject_step
from torch.nn import functional as F

import networks
from magic_insert.benchmarks.training_peers import trainable_tokens
from magic_insert.models.murestitch.finetune import TARGETS
from magic_insert.tools.operators import Recorder
from networks import build_clip, build_edit_model, build_model, reference_text_encoder, reference_unet

HALF = torch.bfloat16
ATTENTION = r".*attn[12]\.(to_[qkv]|to_out\.0)"


def counted(loss, weights):
    optimizer = torch.optim.AdamW(weights, fused=True)
    for _ in range(2):  # the first step makes the optimiser's state
        with Recorder() as recorder:
            loss().backward()
            optimizer.step()
            optimizer.zero_grad()
    return recorder.count()


def with_peft(network, targets):
    """The LoRA stays in bf16, which spares the peer the conversions of an fp32 one."""
    network.to(HALF).requires_grad_(False).add_adapter(LoraConfig(r=8, lora_alpha=8, target_modules=targets))
    return [weight for weight in network.parameters() if weight.requires_grad]


def error(output):
    return F.mse_loss(output.sample.float(), torch.zeros(output.sample.shape))


def compared(name, ours, theirs):
    shares = [mine / other for mine, other in zip(ours, theirs, strict=True)]
    print(f"\n{name}: {ours} against {theirs}: {shares[0]:.0%} and {shares[1]:.0%}")
    return shares


def test_a_subject(monkeypatch):
    narrow = networks.text_config
    monkeypatch.setitem(networks.TEXT, "g", 32)
    monkeypatch.setattr(
        networks, "text_config", lambda key: narrow(key) | {"num_hidden_layers": {"l": 12, "g": 32}[key]}
    )
    model, clip = build_model(depths=(0, 2, 10), dtype=HALF, adm_in_channels=32 + 6 * 256), build_clip()
    ours = counted(*subject_step(model, clip)[1:])

    unet, encoders = reference_unet(model), [reference_text_encoder(clip, key).to(HALF) for key in "lg"]
    lora, tokens = with_peft(unet, ATTENTION), [trainable_tokens(e.get_input_embeddings()) for e in encoders]
    x, ids = torch.zeros(1, 4, 8, 8, dtype=HALF), torch.tensor([[49406, 320, 1929, 1929] + [49407] * 73])

    def prompt():
        outputs = [encoder(ids, output_hidden_states=True) for encoder in encoders]
        return torch.cat([output.hidden_states[-2] for output in outputs], -1), outputs[1].text_embeds

    def loss(context, pooled):
        added = {"text_embeds": pooled, "time_ids": torch.zeros(1, 6)}
        return error(unet(x, 500, context, added_cond_kwargs=added))

    fixed = [each.detach() for each in prompt()]
    calls, computing = compared("SDXL", ours, counted(lambda: loss(*prompt()), lora + tokens))
    assert calls < 0.5
    assert computing < 0.6
    assert compared("With no text encoders for the peer", ours, counted(lambda: loss(*fixed), lora))[0] < 0.5


def test_murestitch():
    model = build_model("sd15", dtype=HALF, in_channels=9)
    ours, unet = counted(*denoiser_step(model, TARGETS)[1:]), reference_unet(model)
    lora = with_peft(unet, r"(?!down_blocks\.0)" + ATTENTION)
    x, context = torch.zeros(1, 9, 8, 8, dtype=HALF), torch.zeros(1, 5, 48, dtype=HALF)
    calls, computing = compared("ObjectStitch", ours, counted(lambda: error(unet(x, 500, context)), lora))
    assert calls < 0.5
    assert computing < 0.7


def test_klein():
    ours = counted(*denoiser_step(build_edit_model("flux2", HALF, depth=5, depth_single_blocks=20))[1:])
    flux = Flux2Transformer2DModel(
        num_layers=5,
        num_single_layers=20,
        num_attention_heads=1,
        joint_attention_dim=48,
        guidance_embeds=False,
    )
    lora = with_peft(
        flux, r".*blocks\.\d+\.(attn\.(to_(?!out)\w+|add_\w+|to_out\.0)|ff\w*\.linear_\w+)|single.*to_out"
    )
    x, text = torch.zeros(1, 16, 128, dtype=HALF), torch.zeros(1, 5, 48, dtype=HALF)
    given = x, text, torch.ones(1), torch.zeros(16, 4), torch.zeros(5, 4)
    calls, computing = compared("klein", ours, counted(lambda: error(flux(*given)), lora))
    assert calls < 0.5
    assert computing < 0.6
