import json

import comfy.clip_vision
import pytest
import safetensors.torch
import torch
from comfy.ldm.modules.attention import optimized_attention

from magic_insert.common.errors import MagicInsertError, MismatchError, ModelFileError
from magic_insert.models.host.attention import cross_attention
from magic_insert.models.style.injection import square_tiles
from magic_insert.nodes.style import StyleInject
from magic_insert.tools import seeded
from networks import build_model, context_width, denoise, reference_unet, relative_error

VISION = {
    "hidden_size": 40,
    "projection_dim": 24,
    "intermediate_size": 64,
    "num_attention_heads": 4,
    "num_hidden_layers": 3,
    "num_channels": 3,
    "image_size": 224,
    "patch_size": 32,
    "hidden_act": "gelu",
    "model_type": "clip_vision_model",
}
SIGMA_INDEX = 600


def random(*shape, seed=0):
    return torch.randn(shape, generator=torch.Generator().manual_seed(seed))


def style_image(width=224, count=1):
    return (random(count, 224, width, 3, seed=5).sigmoid() * 255).round() / 255


@pytest.fixture
def vision(tmp_path):
    (tmp_path / "vision.json").write_text(json.dumps(VISION))
    encoder = comfy.clip_vision.ClipVisionModel(str(tmp_path / "vision.json"))
    encoder.load_sd(seeded.weights(encoder.get_sd()))
    return encoder


@pytest.fixture
def adapter_for(tmp_path):
    def write(model, plus=False, name="adapter.safetensors", vision_width=None):
        widths, contexts = zip(*cross_attention(model).values(), strict=True)
        vision_width = vision_width or VISION["hidden_size" if plus else "projection_dim"]
        tensors = seeded.weights(
            seeded.adapter_shapes(list(widths), contexts[0], vision_width, 128 * plus), torch.float32
        )
        safetensors.torch.save_file(tensors, tmp_path / "ipadapter" / name)
        return tensors

    return write


def inject(model, vision, **inputs):
    with torch.inference_mode():
        defaults = {"adapter": "adapter.safetensors", "style": style_image()}
        return StyleInject.execute(model=model, clip_vision=vision, **defaults | inputs).args[0]


def conditioning(family, seed):
    return [[random(1, 77, context_width(family), seed=seed), {"pooled_output": random(1, 1280, seed=seed)}]]


def epsilon(model, family="sdxl", batch=1, index=SIGMA_INDEX):
    """Guided, so that the negative side counts too."""
    sigma, noisy = model.model.model_sampling.sigmas[index], random(1, 4, 16, 16).repeat(batch, 1, 1, 1)
    return (
        noisy - denoise(model, conditioning(family, 1), noisy, sigma, conditioning(family, 2), cfg=3.0)
    ) / sigma


def nested(tensors):
    parts = ("image_proj", "ip_adapter")
    return {
        part: {k.removeprefix(f"{part}."): v for k, v in tensors.items() if k.startswith(part)}
        for part in parts
    }


def reference_epsilon(model, family, vision, tensors, scale, tiles):
    from diffusers.loaders.unet_loader_utils import _maybe_expand_lora_scales
    from transformers import CLIPImageProcessor, CLIPVisionConfig, CLIPVisionModelWithProjection

    encoder = CLIPVisionModelWithProjection(CLIPVisionConfig(**VISION)).eval()
    encoder.load_state_dict(vision.get_sd())
    images = [(tile * 255).round().byte() for tile in tiles]
    pixels = CLIPImageProcessor()(images, return_tensors="pt").pixel_values
    if "image_proj.latents" in tensors:
        sides = [
            encoder(p, output_hidden_states=True).hidden_states[-2]
            for p in (pixels, torch.zeros_like(pixels))
        ]
    else:
        sides = [embeds := encoder(pixels).image_embeds, torch.zeros_like(embeds)]

    unet = reference_unet(model)
    unet._load_ip_adapter_weights(nested(tensors), low_cpu_mem_usage=False)
    scales = _maybe_expand_lora_scales(unet, [scale], default_scale=0.0)[0]  # as `set_ip_adapter_scale` does
    for name, processor in unet.attn_processors.items():
        if hasattr(processor, "to_k_ip"):
            processor.scale = [
                next(v for k, v in scales.items() if name.startswith(k)) if isinstance(scale, dict) else scale
            ]

    sigma, outputs = model.model.model_sampling.sigmas[SIGMA_INDEX], []
    for seed, embeds in zip((1, 2), sides, strict=True):
        ((context, extras),) = conditioning(family, seed)
        sizes = torch.tensor([[128, 128, 0, 0, 128, 128]])
        added = {"image_embeds": [embeds[None]], "text_embeds": extras["pooled_output"], "time_ids": sizes}
        outputs.append(
            unet(
                random(1, 4, 16, 16) / (sigma**2 + 1) ** 0.5, SIGMA_INDEX, context, added_cond_kwargs=added
            ).sample
        )
    return outputs[1] + 3 * (outputs[0] - outputs[1])


STYLE_BLOCK = {"up": {"block_0": [0.0, 0.8, 0.0]}}


@pytest.mark.parametrize(
    ("family", "plus", "blocks", "scale", "width"),
    [
        ("sdxl", False, "style", STYLE_BLOCK, 224),
        ("sdxl", True, "style", STYLE_BLOCK, 448),
        ("sdxl", False, "style and layout", STYLE_BLOCK | {"down": {"block_2": [0.0, 0.8]}}, 224),
        ("sdxl", False, "first up block", {"up": {"block_0": 0.8}}, 448),
        ("sdxl", False, "all", 0.8, 224),
        ("sd15", False, "style", {"up": {"block_1": 0.8}}, 224),
        ("sd15", True, "all", 0.8, 224),
    ],
)
@torch.no_grad()
def test_matches_diffusers(family, plus, blocks, scale, width, vision, adapter_for):
    model = build_model(family, depths=(0, 2, 10) if family == "sdxl" else None)  # SDXL's real depths
    tensors, style = adapter_for(model, plus), style_image(width)
    plain = epsilon(model, family)
    found = epsilon(inject(model, vision, style=style, strength=0.8, blocks=blocks), family)
    expected = reference_epsilon(model, family, vision, tensors, scale, style[0].split(224, 1))
    assert relative_error(found, expected) < 1e-4
    assert relative_error(plain, expected) > 1e-2
    assert torch.equal(epsilon(model, family), plain)


@pytest.mark.host_packages
def test_chains_with_an_earlier_patch_and_with_itself(vision, adapter_for):
    model, calls = build_model(), []
    adapter_for(model)

    def earlier(q, k, v, options):
        calls.append(options["block_index"])
        return optimized_attention(q, k, v, options["n_heads"])

    patched = model.clone()
    patched.set_model_attn2_replace(earlier, "output", 1)
    twice = inject(inject(patched, vision, strength=0.3), vision, strength=0.5)
    assert relative_error(epsilon(twice), epsilon(inject(model, vision, strength=0.8))) < 1e-5
    assert set(calls) == {0, 1}


def test_acts_only_between_start_and_end(vision, adapter_for):
    adapter_for(model := build_model())
    always, middle = inject(model, vision), inject(model, vision, start=0.3, end=0.6)
    for index, expected in ((900, model), (550, always), (200, model)):
        assert relative_error(epsilon(middle, index=index), epsilon(expected, index=index)) < 1e-5
    with pytest.raises(MagicInsertError, match="less than `end`"):
        inject(model, vision, start=0.7, end=0.2)


def test_sampling_needs_neither_the_file_nor_the_encoder(vision, adapter_for, tmp_path):
    adapter_for(model := build_model())
    styled = inject(model, vision)
    expected = epsilon(styled)
    (tmp_path / "ipadapter" / "adapter.safetensors").unlink()
    vision.model = None
    assert torch.equal(epsilon(styled), expected)


def test_a_batch_of_styles_pairs_with_the_latents(vision, adapter_for):
    adapter_for(model := build_model())
    styles = style_image(count=2)
    both = inject(model, vision, style=styles)
    assert relative_error(epsilon(both, batch=2)[1:], epsilon(inject(model, vision, style=styles[1:]))) < 1e-4
    with pytest.raises(MismatchError, match=r"2 style images.*batch of 3"):
        epsilon(both, batch=3)


@pytest.mark.parametrize(
    ("dtype", "compute", "tolerance"),
    [(torch.bfloat16, None, 0.3), (torch.float16, None, 0.05), (torch.float8_e4m3fn, torch.float32, 0.55)],
)
def test_works_with_low_precision_models(dtype, compute, tolerance, vision, adapter_for):
    adapter_for(model := build_model(dtype=dtype, compute=compute))
    rgba = torch.cat([style_image(), torch.ones(1, 224, 224, 1)], -1)
    found, exact = epsilon(inject(model, vision, style=rgba)), epsilon(inject(build_model(), vision))
    assert relative_error(found, exact) < 0.25
    # Against the style's own effect, so that a patch that does nothing cannot pass as rounding.
    effect, exact_effect = found - epsilon(model), exact - epsilon(build_model())
    assert relative_error(effect, exact_effect) < tolerance


@pytest.mark.parametrize(
    ("height", "width", "count"), [(500, 520, 1), (900, 1600, 2), (1000, 300, 4), (10, 900, 6)]
)
def test_tiles_reach_both_ends(height, width, count):
    picture = torch.linspace(0, 1, max(height, width)).expand(3, min(height, width), -1)
    tiles = square_tiles(picture if width > height else picture.mT)
    assert tiles.shape == (count, 3, 224, 224)
    assert tiles.min() < 0.01
    assert tiles.max() > 0.99


def test_reads_the_nested_bin_format(vision, adapter_for, tmp_path):
    torch.save(nested(adapter_for(model := build_model())), tmp_path / "ipadapter" / "adapter.bin")
    assert torch.equal(epsilon(inject(model, vision, adapter="adapter.bin")), epsilon(inject(model, vision)))


def test_wrong_files_are_named(vision, adapter_for, tmp_path):
    model, folder = build_model(), tmp_path / "ipadapter"
    adapter_for(build_model("sd15"), name="sd15.safetensors")
    adapter_for(model, name="vit-h.safetensors", vision_width=1024)
    safetensors.torch.save_file({"a.lora_up.weight": torch.zeros(2, 2)}, folder / "lora.safetensors")
    (folder / "cut.safetensors").write_bytes((folder / "sd15.safetensors").read_bytes()[:-100])
    torch.save({"image_proj": ModelFileError("not a tensor")}, folder / "code.bin")
    for name, message, at_queue in (
        ("sd15.safetensors", "needs one for SDXL", False),
        ("vit-h.safetensors", "needs the CLIP ViT-H", False),
        ("lora.safetensors", "is a LoRA", True),
        ("cut.safetensors", "cut off", True),
        ("code.bin", "could run code", True),
        ("ip-adapter_sdxl_vit-h.safetensors", "ipadapter.*install.py.* --models ip-adapter_sdxl", True),
    ):
        with pytest.raises(ModelFileError, match=f"{name}.*{message}") as error:
            inject(model, vision, adapter=name)
        assert StyleInject.validate_inputs(name) == (str(error.value) if at_queue else True)
