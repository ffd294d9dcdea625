"""Score's networks, from files in the released layouts with seeded weights, against plain compositions."""

import argparse
import json

import numpy as np
import pytest
import torch
import transformers
from torch.nn import functional as F

from magic_insert.common.errors import ModelFileError
from magic_insert.compositing.filters import blur
from magic_insert.compositing.images import to_pil
from magic_insert.models.scores import networks as scorers
from magic_insert.nodes.score import Score
from magic_insert.tools import seeded
from magic_insert.tools.comfyui import find_root
from networks import relative_error
from pictures import batch, figure, flattened, paste, textured

W = 64
PICTURE = blur(textured(330, 280)[0].movedim(-1, 0), 2)


def layers(prefix, **shapes):
    return {
        f"{prefix}{name.replace('__', '.')}.{part}": shape if part == "weight" else shape[:1]
        for name, shape in shapes.items()
        for part in ("weight", "bias")
    }


def at(weights, name):
    return weights[f"{name}.weight"], weights[f"{name}.bias"]


def norm(x, weights, name, eps=1e-5):
    return F.layer_norm(x, (W,), *at(weights, name), eps)


def clip_pixels():
    return transformers.CLIPImageProcessor()(to_pil(PICTURE), return_tensors="pt").pixel_values


def write_csd(folder):
    shapes = {"conv1.weight": (W, 3, 14, 14), "class_embedding": (W,), "positional_embedding": (257, W)}
    block = "transformer.resblocks.0."
    shapes |= layers("", ln_pre=(W,), ln_post=(W,)) | {
        f"{block}attn.in_proj_weight": (3 * W, W),
        f"{block}attn.in_proj_bias": (3 * W,),
    }
    shapes |= layers(
        block, ln_1=(W,), ln_2=(W,), attn__out_proj=(W, W), mlp__c_fc=(4 * W, W), mlp__c_proj=(W, 4 * W)
    )
    weights = seeded.weights(
        {f"backbone.{k}": v for k, v in shapes.items()} | {"last_layer_style": (W, 48)}, torch.float32
    )
    (folder / "CSD-ViT-L").mkdir()
    state = {f"module.{name}": weight for name, weight in weights.items()}
    torch.save(
        {"model_state_dict": state, "args": argparse.Namespace(lr=1)}, folder / "CSD-ViT-L/pytorch_model.bin"
    )
    return {name.removeprefix("backbone.").removeprefix(block): weight for name, weight in weights.items()}


def write_reward(folder):
    vision, text = "blip.visual_encoder.", "blip.text_encoder."
    shapes = {f"{vision}cls_token": (1, 1, W), f"{vision}pos_embed": (1, 197, W)}
    shapes |= layers(vision, patch_embed__proj=(W, 3, 16, 16), norm=(W,))
    shapes |= layers(f"{vision}blocks.0.", norm1=(W,), norm2=(W,), attn__qkv=(3 * W, W), attn__proj=(W, W))
    shapes |= layers(f"{vision}blocks.0.mlp.", fc1=(4 * W, W), fc2=(W, 4 * W)) | layers(
        text, embeddings__LayerNorm=(W,)
    )
    shapes |= {
        f"{text}embeddings.{name}_embeddings.weight": (n, W) for name, n in (("word", 9), ("position", 512))
    }
    layer = f"{text}encoder.layer.0."
    for kind in ("attention", "crossattention"):
        shapes |= layers(f"{layer}{kind}.self.", query=(W, W), key=(W, W), value=(W, W))
        shapes |= layers(f"{layer}{kind}.output.", dense=(W, W), LayerNorm=(W,))
    shapes |= layers(layer, intermediate__dense=(4 * W, W), output__dense=(W, 4 * W), output__LayerNorm=(W,))
    shapes |= layers("mlp.layers.", **{"0": (32, W), "2": (16, 32), "4": (8, 16), "6": (4, 8), "7": (1, 4)})
    (folder / "ImageReward").mkdir()
    torch.save(weights := seeded.weights(shapes, torch.float32), folder / "ImageReward/ImageReward.pt")
    (folder / "ImageReward/vocab.txt").write_text("[PAD]\n[UNK]\n[CLS]\n[SEP]\n[MASK]\na\nrobot\n")
    for prefix in (f"{vision}blocks.0.", vision, layer, text):
        weights = {name.removeprefix(prefix): weight for name, weight in weights.items()}
    return weights


def write_hub_models(folder):
    small = {"hidden_size": W, "intermediate_size": W, "num_hidden_layers": 1, "num_attention_heads": 1}
    torch.manual_seed(0)
    networks = {
        "dino-vits16": transformers.ViTModel(transformers.ViTConfig(**small), add_pooling_layer=False),
        "clip-vit-base-patch32": transformers.CLIPModel(
            transformers.CLIPConfig(text_config=small, vision_config=small)
        ),
    }
    for name, network in networks.items():
        network.config.save_pretrained(folder / name)
        torch.save(network.eval().state_dict(), folder / name / "pytorch_model.bin")
    for name in ("vocab.json", "merges.txt"):
        (folder / "clip-vit-base-patch32" / name).write_bytes(
            (find_root() / "comfy/sd1_tokenizer" / name).read_bytes()
        )
    return networks


@pytest.fixture
def exact_pixels(monkeypatch):
    """Checks our resizing against transformers' own, then takes theirs, for a close comparison."""
    ours = scorers._pixels([PICTURE], 224, scorers.CLIP_STATISTICS, torch.nn.Linear(1, 1))
    assert relative_error(ours, clip_pixels()) < 0.03
    monkeypatch.setattr(scorers, "_pixels", lambda *_: clip_pixels())


@pytest.mark.host_packages
@torch.inference_mode()
def test_csd_is_openais_vit_and_the_style_layer(tmp_path, exact_pixels):
    w = write_csd(tmp_path)
    x = torch.cat(
        [w["class_embedding"][None], F.conv2d(clip_pixels(), w["conv1.weight"], stride=14).flatten(2)[0].T]
    )
    x = norm(x + w["positional_embedding"], w, "ln_pre")[None]
    parts = F.linear(norm(x, w, "ln_1"), w["attn.in_proj_weight"], w["attn.in_proj_bias"]).chunk(3, -1)
    x = x + F.linear(F.scaled_dot_product_attention(*parts), *at(w, "attn.out_proj"))
    hidden = F.linear(norm(x, w, "ln_2"), *at(w, "mlp.c_fc"))
    x = x + F.linear(hidden * torch.sigmoid(1.702 * hidden), *at(w, "mlp.c_proj"))
    found = scorers.Csd(tmp_path / "CSD-ViT-L/pytorch_model.bin").eval()([PICTURE])
    assert relative_error(found, norm(x[:, 0], w, "ln_post") @ w["last_layer_style"]) < 1e-4


@pytest.mark.host_packages
@torch.inference_mode()
def test_image_reward_is_blip_and_a_linear_head(tmp_path, exact_pixels):
    w = write_reward(tmp_path)
    patches = F.conv2d(clip_pixels(), *at(w, "patch_embed.proj"), stride=16).flatten(2).mT
    x = torch.cat([w["cls_token"], patches], 1) + w["pos_embed"]
    parts = F.linear(norm(x, w, "norm1", 1e-6), *at(w, "attn.qkv")).chunk(3, -1)
    x = x + F.linear(F.scaled_dot_product_attention(*parts), *at(w, "attn.proj"))
    x = x + F.linear(F.gelu(F.linear(norm(x, w, "norm2", 1e-6), *at(w, "mlp.fc1"))), *at(w, "mlp.fc2"))
    seen = norm(x, w, "norm", 1e-6)
    x = w["embeddings.word_embeddings.weight"][[2, 5, 6, 3]] + w["embeddings.position_embeddings.weight"][:4]
    x = norm(x[None], w, "embeddings.LayerNorm", 1e-12)
    for kind in ("attention", "crossattention"):
        sources = {"query": x} | dict.fromkeys(("key", "value"), x if kind == "attention" else seen)
        mixed = F.scaled_dot_product_attention(
            *(F.linear(y, *at(w, f"{kind}.self.{n}")) for n, y in sources.items())
        )
        x = norm(x + F.linear(mixed, *at(w, f"{kind}.output.dense")), w, f"{kind}.output.LayerNorm", 1e-12)
    x = x + F.linear(F.gelu(F.linear(x, *at(w, "intermediate.dense"))), *at(w, "output.dense"))
    x = norm(x, w, "output.LayerNorm", 1e-12)[:, 0]
    for number in "02467":
        x = F.linear(x, *at(w, f"mlp.layers.{number}"))
    found = scorers.ImageReward(tmp_path / "ImageReward/ImageReward.pt").eval()(PICTURE, "A robot")
    assert found == pytest.approx((float(x) - 0.16717) / 1.03334, abs=1e-4)


@torch.inference_mode()
def scores(**inputs):
    subject, scene = batch(flattened(figure())), textured(300, 200)
    image, mask, _ = paste(subject, scene)
    given = {"image": image, "subject": subject, "scene": scene, "mask": mask} | inputs
    return json.loads(Score.execute(**given).args[0])[0], float((image == scene).all(-1).float().mean())


def test_what_has_no_weights_is_missing_and_says_how_to_get_them():
    found, untouched = scores(description="a robot")
    assert found.pop("Scene untouched")["value"] == pytest.approx(untouched, abs=0.002)
    assert len(found) == 8
    for each in found.values():
        assert "value" not in each
        assert each["missing"].endswith(f"--models {each['checkpoint'].partition('/')[2]}")
    assert "not the size" in scores(scene=textured(64, 64))[0]["Scene untouched"]["missing"]


@pytest.mark.host_packages
def test_each_metric_compares_what_it_says(tmp_path):
    folder = tmp_path / "magic_insert_scores"
    clip = write_hub_models(folder)["clip-vit-base-patch32"]
    write_csd(folder)
    write_reward(folder)
    found = scores(description="a robot", style_description="oil")[0]
    assert [name for name, each in found.items() if "value" not in each] == ["Subject CLIP-T detailed"]
    for name in ("Subject DINO", "Subject CLIP-I"):
        assert found[name]["value"] > 0.99 > found["Style CLIP-I"]["value"]

    whole = scores(
        image=batch(PICTURE), scene=batch(PICTURE), mask=None, style_description="an oil painting"
    )[0]
    assert (
        whole["Style CSD"]["value"]
        == whole["Style CLIP-I"]["value"]
        == whole["Scene untouched"]["value"]
        == 1
    )
    tokens = transformers.CLIPTokenizer.from_pretrained(find_root() / "comfy/sd1_tokenizer")(
        ["an oil painting"]
    )
    output = clip(input_ids=torch.tensor(np.array(tokens.input_ids)), pixel_values=clip_pixels())
    wanted = float((output.image_embeds @ output.text_embeds.T).detach())
    assert whole["Style CLIP-T"]["value"] == pytest.approx(wanted, abs=0.005)

    torch.save({"other": torch.zeros(1)}, folder / "ImageReward/ImageReward.pt")
    with pytest.raises(ModelFileError, match=r"ImageReward\.pt is not the released file"):
        scores()


def test_pretrained_dinov2_tells_the_subject_from_another_picture(pretrained):
    same = scores(dino="dinov2-small")[0]["Subject DINOv2"]["value"]
    other = scores(dino="dinov2-small", image=batch(PICTURE), mask=None)[0]["Subject DINOv2"]["value"]
    assert same > 0.9
    assert other < 0.4


def test_a_composite_gives_the_outline_in_place_of_a_mask(pretrained):
    composite = paste(batch(flattened(figure())), textured(300, 200))[2]
    assert scores(dino="dinov2-small", mask=None, composite=composite) == scores(dino="dinov2-small")


def test_an_old_torch_opens_no_pickle_and_gives_the_other_scores(pretrained, tmp_path, monkeypatch):
    write_csd(tmp_path / "magic_insert_scores")
    monkeypatch.setattr(torch, "__version__", torch.torch_version.TorchVersion("2.5.1+cu124"))
    found = scores(dino="dinov2-small")[0]
    assert "needs torch 2.6" in found["Style CSD"]["missing"]
    assert found["Subject DINOv2"]["value"] > 0.9
