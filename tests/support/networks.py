"""Narrow networks of the real architectures, from the host's classes, and the same in diffusers."""

from functools import cache

import comfy.model_patcher
import comfy.sd
import comfy.utils
import torch
from comfy import sd1_clip, supported_models
from comfy.ldm.wan.vae import WanVAE
from comfy.model_base import ModelType

from magic_insert.models.host import objectstitch
from magic_insert.models.host.family import OBJECTSTITCH_CHANNELS
from magic_insert.models.host.frozen import Frozen
from magic_insert.models.training.loop import by_name
from magic_insert.tools import seeded

WIDTH = 32
VISION = {"hidden_size": 32, "num_hidden_layers": 3, "num_attention_heads": 2, "intermediate_size": 64}
TEXT = {"l": 48, "g": 1280}  # SDXL's pooled prompt is 1280 wide whatever the UNet


def context_width(family):
    return sum(TEXT.values()) if family == "sdxl" else TEXT["l"]


def build_model(
    family="sdxl", *, depths=None, v_prediction=False, dtype=torch.float32, compute=None, seed=0, **changes
):
    depths = depths or ((0, 1, 2) if family == "sdxl" else (1, 1, 1, 0))
    layout = seeded.unet_config(
        family, depths, max(depths), model_channels=WIDTH, context_dim=context_width(family), **changes
    )
    config = (supported_models.SDXL if family == "sdxl" else supported_models.SD15)(layout)
    if family == "sdxl":
        config.unet_config["num_head_channels"] = 16
    config.set_inference_dtype(dtype, compute)
    if v_prediction:
        config.model_type = lambda *_: ModelType.V_PREDICTION
    return patcher_of(config, seed)


def build_edit_model(kind, dtype=torch.float32, compute=None, **changes):
    """A narrow `flux2`, `kontext` or `qwen` model that reads `edit_text`."""
    if kind == "qwen":
        layout = {"image_model": "qwen_image", "num_layers": 2, "num_attention_heads": 1}
        config = supported_models.QwenImage(layout | {"joint_attention_dim": 48})
    else:
        family = supported_models.Flux2 if kind == "flux2" else supported_models.Flux
        config = family(seeded.flux_config(kind, 128, 48) | changes)
    config.set_inference_dtype(dtype, compute)
    return patcher_of(config)


def build_objectstitch(*, encoder_only=False):
    shapes = objectstitch.expected_shapes(VISION, TEXT["l"])
    own = {name: shape for name, shape in shapes.items() if not name.startswith(("model.", "first_stage"))}
    encoder = objectstitch.ReferenceEncoder(seeded.weights(own, torch.float32), VISION)
    if encoder_only:
        return encoder
    model = build_model("sd15", in_channels=9)
    model.model.concat_keys = OBJECTSTITCH_CHANNELS
    return {"model": model, "vae": build_vae(), "encoder": encoder}


def edit_text(seed=0):
    generator = torch.Generator().manual_seed(seed)
    return [
        [
            torch.randn(1, 5, 48, generator=generator),
            {"pooled_output": torch.randn(1, 768, generator=generator)},
        ]
    ]


def patcher_of(config, seed=0):
    model = config.get_model({})
    unet = model.diffusion_model
    unet.load_state_dict(seeded.weights(unet.state_dict(), torch.float32, seed))
    return comfy.model_patcher.ModelPatcher(model, torch.device("cpu"), torch.device("cpu"))


def text_config(key):
    return {
        "hidden_size": TEXT[key],
        "intermediate_size": 64,
        "num_attention_heads": 4,
        "num_hidden_layers": 3,
    }


def build_clip(family="sdxl"):
    target = (supported_models.SDXL if family == "sdxl" else supported_models.SD15).clip_target(None)
    options = {"dtype": torch.float32} | {f"clip_{key}_model_config": text_config(key) for key in TEXT}
    clip = comfy.sd.CLIP(target, model_options=options)
    clip.cond_stage_model.load_state_dict(seeded.weights(clip.cond_stage_model.state_dict(), torch.float32))
    for module in clip.cond_stage_model.modules():
        if isinstance(module, sd1_clip.SDClipModel):
            module.eval()
    return clip


@cache
def build_vae(kind="sd"):
    if kind == "qwen":
        layout = {
            "dim": 96,
            "z_dim": 16,
            "dim_mult": [1, 2, 4, 4],
            "temperal_downsample": [False, True, True],
        }
        shapes = WanVAE(**layout).state_dict()
    else:
        shapes = seeded.vae_shapes({"flux2": 32, "kontext": 16}.get(kind, 4))
    return comfy.sd.VAE(seeded.weights(shapes, torch.float32))


def reference_unet(model):
    from diffusers import UNet2DConditionModel

    config = model.model.model_config.unet_config
    depths, sdxl = config["transformer_depth"][::2], config["adm_in_channels"] is not None
    widths = [WIDTH * factor for factor in config["channel_mult"]]
    extras = {
        "addition_embed_type": "text_time",
        "addition_time_embed_dim": 256,
        "projection_class_embeddings_input_dim": config["adm_in_channels"],
    }
    unet = UNet2DConditionModel(
        block_out_channels=widths,
        down_block_types=["CrossAttnDownBlock2D" if depth else "DownBlock2D" for depth in depths],
        up_block_types=["CrossAttnUpBlock2D" if depth else "UpBlock2D" for depth in depths[::-1]],
        transformer_layers_per_block=[max(1, depth) for depth in depths],
        attention_head_dim=[width // 16 for width in widths] if sdxl else 8,
        cross_attention_dim=config["context_dim"],
        use_linear_projection=sdxl,
        in_channels=config["in_channels"],
        **(extras if sdxl else {}),
    )
    names, ours = host_names(model), model.model.diffusion_model.state_dict()
    unet.load_state_dict({name: ours[names[name]] for name in unet.state_dict()})
    return unet.eval().requires_grad_(False)


def host_names(model):
    """From diffusers' parameter names to the host's."""
    return comfy.utils.unet_to_diffusers(model.model.model_config.unet_config)


def reference_text_encoder(clip, key):
    from transformers import CLIPTextConfig, CLIPTextModelWithProjection

    activation = "gelu" if key == "g" else "quick_gelu"
    config = CLIPTextConfig(
        **text_config(key), hidden_act=activation, projection_dim=TEXT[key], eos_token_id=49407
    )
    encoder = CLIPTextModelWithProjection(config)
    encoder.load_state_dict(getattr(clip.cond_stage_model, f"clip_{key}").transformer.state_dict())
    return encoder.eval().requires_grad_(False)


def encode(clip, text):
    return clip.encode_from_tokens_scheduled(clip.tokenize(text))


def denoise(model, conditioning, noisy, sigma, negative=None, cfg=1.0):
    """The clean latent that the host's own sampling code predicts in one step."""
    import comfy.samplers

    found = []

    def one_call(wrapped, x, sigmas, extra_args, **_):
        found.append(wrapped(noisy, sigmas[:1].expand(len(noisy)), **extra_args))
        return x

    sigmas = torch.tensor([float(sigma), 0.0])
    sampler, zeros = comfy.samplers.KSAMPLER(one_call), torch.zeros_like(noisy)
    with torch.inference_mode():
        comfy.samplers.sample(
            model,
            zeros,
            conditioning,
            negative or conditioning,
            cfg,
            noisy.device,
            sampler,
            sigmas,
            model.model_options,
            zeros,
        )
    return found[0].clone()


def probe(model, clip, text="a <subject>"):
    """One output that depends on every weight of a MODEL and a CLIP."""
    noisy = torch.randn(1, 4, 8, 8, generator=torch.Generator().manual_seed(1))
    with torch.inference_mode():
        return denoise(model, encode(clip, text), noisy, 2.0)


def family_inputs(kind):
    """A MODEL, its VAE and a prompt for it."""
    if kind in ("flux2", "kontext", "qwen"):
        return {"model": build_edit_model(kind), "vae": build_vae(kind), "positive": edit_text()}
    model = build_model("sd15", in_channels=9) if kind == "inpainting" else build_model(kind)
    text = encode(build_clip("sdxl"), "a shadow") if kind == "sdxl" else edit_text()
    return {"model": model, "vae": build_vae(), "positive": text}


def with_saved_bytes(network, call):
    """What `call` returns, and the bytes that autograd keeps for it beside the weights of `network`."""
    kept = {}

    def count(tensor):
        kept[tensor.untyped_storage().data_ptr()] = tensor.untyped_storage().nbytes()
        return tensor

    with torch.autograd.graph.saved_tensors_hooks(count, lambda tensor: tensor):
        result = call()
    loras = (weight for layer in network.modules() if isinstance(layer, Frozen) for weight in layer.lora)
    weights = {weight.untyped_storage().data_ptr() for weight in (*network.parameters(), *loras)}
    return result, sum(size for place, size in kept.items() if place not in weights)


def gradients_of(weights):
    return by_name({names: weight.grad for names, weight in weights.items()})


def relative_error(found, expected):
    return float((found.detach() - expected.detach()).norm() / expected.detach().norm())
