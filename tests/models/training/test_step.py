"""What a GPU needs of a training step, shown with no GPU."""

import pytest
import torch
from steps import denoiser_step, subject_step

from magic_insert.models import tensor_files
from magic_insert.models.host import flux_blocks, text, unet_blocks
from magic_insert.models.host.denoiser import TRANSFORMER_BLOCKS
from magic_insert.models.host.twin import differentiable
from magic_insert.models.murestitch.finetune import TARGETS
from magic_insert.models.training.loop import ParameterGroup, Trainer
from magic_insert.models.training.recompute import recompute_to_fit
from magic_insert.tools.operators import Recorder
from networks import build_clip, build_edit_model, build_model, relative_error

HALF = torch.bfloat16
KINDS = ["sdxl", "fast", "inpainting", "objectstitch lora", "objectstitch whole", "flux2", "kontext", "qwen"]


def step_of(kind, dtype=HALF, device="cpu"):
    if kind in ("sdxl", "fast"):
        model = build_model(depths=(0, 2), dtype=dtype)
        return subject_step(model, build_clip(), "fast" if kind == "fast" else "default", device)
    if kind in ("flux2", "kontext", "qwen"):
        return denoiser_step(build_edit_model(kind, dtype, depth_single_blocks=2), device=device)
    model = build_model("sd15", depths=(1, 1), dtype=dtype, in_channels=9)
    if "whole" in kind:  # weights that train are never left off the device
        model.model.diffusion_model.to(device)
        return denoiser_step(model, rank=0, device=device)
    return denoiser_step(model, None if kind == "inpainting" else TARGETS, device=device)


@differentiable()
def recorded(loss):
    with Recorder(tensors=True) as recorder:
        (value := loss()).backward()
    return recorder, value


@pytest.mark.parametrize("kind", KINDS)
def test_a_step_stays_on_its_device(kind):
    """The meta device has no values, so a read-back fails, and so does a shape that depends on values."""
    network, loss, _ = step_of(kind, device="meta")
    denoiser = network.denoiser
    segments = (
        denoiser.unet_segments(64) if hasattr(denoiser.unet, "out") else denoiser.transformer_segments(9)
    )
    recompute_to_fit(list(segments)[::2], 0)

    def off_the_device():
        calls = [call for call in recorded(loss)[0].calls if call.computes]
        assert len(calls) > 100
        return {
            call.operator for call in calls if not all(each.is_meta for each in call.inputs + call.outputs)
        }

    assert off_the_device() <= {
        torch.ops.aten._to_copy.default
    }  # the frozen weights are fetched for each use
    network.to("meta")
    assert off_the_device() == set()


@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float16])
def test_the_optimiser_reads_nothing_back(dtype, tmp_path):
    weight = torch.nn.Parameter(torch.ones(2))
    trainer = Trainer([ParameterGroup({"w": weight}, 0.1, 0)], dtype, tmp_path / "a.resume")
    trainer._step(weight.sum())
    with Recorder() as recorder:
        trainer._step(weight.sum())
    operators = {call.operator.overloadpacket.__name__ for call in recorder.calls}
    assert "_fused_adamw_" in operators
    assert not operators & {"_local_scalar_dense", "lift_fresh"}


@pytest.mark.parametrize("kind", [kind for kind in KINDS if kind != "qwen"])
def test_every_result_is_used(kind):
    _, loss, weights = step_of(kind)
    recorder, value = recorded(loss)
    assert [call.operator for call in recorder.unused([value, *(weight.grad for weight in weights)])] == []


@pytest.mark.parametrize("kind", ["sdxl", "objectstitch whole", "flux2", "qwen"])
def test_each_kind_of_block_compiles_whole(kind):
    network, loss, weights = step_of(kind, torch.float32)
    for weight in weights:
        weight.data += 0.01  # a zero `up` would hide every error in `down`

    def gradients():
        return torch.cat([grad.flatten() for grad in torch.autograd.grad(loss(), weights)])

    expected, graphs = gradients(), []
    kinds = (unet_blocks.Block, text._Layer, *TRANSFORMER_BLOCKS, flux_blocks.LastBlock)
    blocks = {type(each): each for each in network.modules() if isinstance(each, kinds)}
    if kind == "sdxl":
        blocks[unet_blocks.Transformer] = network.denoiser.unet.input_blocks[4][1]

    def backend(graph, inputs):
        graphs.append(graph)
        return torch._dynamo.lookup_backend("aot_eager")(graph, inputs)

    torch.compiler.reset()
    for block in blocks.values():
        block.compile(fullgraph=True, dynamic=False, backend=backend)
    assert relative_error(gradients(), expected) < 1e-5
    assert len(graphs) == len(blocks) > 0


def test_a_checkpoint_holds_a_stack_weight_by_weight(tmp_path):
    """As 0.2.0 wrote it, so that a run goes on from either."""
    start = torch.arange(6.0).view(2, 3)

    def trained(name, steps, stacked):
        weights = {("a", "b"): start} if stacked else {"a": start[0], "b": start[1]}
        weights = {names: torch.nn.Parameter(weight.clone()) for names, weight in weights.items()}
        trainer = Trainer([ParameterGroup(weights, 0.1, 0.1)], torch.float32, tmp_path / f"{name}.resume")
        list(trainer.run(lambda *_: sum(weight.sin().sum() for weight in weights.values()), steps, 0))
        trainer.save(trainer.checkpoint)
        return tensor_files.read(trainer.checkpoint)[0]

    expected = trained("whole", 6, stacked=False)
    for steps, stacked in ((2, False), (4, True), (6, False)):
        found = trained("in parts", steps, stacked)
        assert found.keys() == expected.keys()
        assert found["b/step"] == steps
    torch.testing.assert_close(found, expected)
