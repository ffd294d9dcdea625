import pytest
import torch

from magic_insert.common.errors import MagicInsertError, OutsideSceneError
from magic_insert.nodes.pose import PosePrompt, SuggestPose
from networks import build_clip
from pictures import flat_scene

POSE = "sitting on the sand, gazing left"


@pytest.mark.parametrize(
    "reply",
    [
        POSE,
        f"POSE: {POSE}",
        f"  {POSE.capitalize()}.\r\n",
        f"<think>POSE: lying down? No.\n</think>\n\nPOSE: {POSE}",
        f"It could stand. POSE: standing\n</think>{POSE}",
        f"Sure! Here is a pose:\n\n```\n{POSE}\n```\nLet me know if you want more.",
        f'```json\n{{\n  "pose": "{POSE}",\n  "reason": "it is a beach"\n}}\n```',
        f"The spot is sandy.\nA log lies near.\n\n**POSE:** *{POSE}*\n\nHope that helps!",
        f"Here is my suggestion:\n\n- {POSE}\n\nWould you like another?",
        f"I would go with \u201c{POSE}\u201d, since it is a beach.",
        f"Here is the pose:\n```text\n{POSE}\n```",
        f"POSE: {POSE}\n\nWhy this pose: it suits the beach",
        f"Sure, here is a good pose: {POSE}.",
        'POSE: sitting on the "sand", gazing left',
        f"Here is a good pose:\n\nPOSE: {POSE}",
        f'**Pose**: "{POSE}"',
        "POSE: (sitting:1.4) on the <lora:x:2> [sand], embedding:evil __wild__ {gazing} <|endoftext|> left\\",
    ],
)
def test_every_way_of_saying_it_gives_one_prompt(reply):
    assert PosePrompt.execute(reply=reply).args == (
        f"a <subject> {POSE}, full body, on a plain background",
        POSE,
    )


def test_a_reply_never_acts_as_prompt_syntax():
    reply = "POSE: ((big)) (a:9) \\(b\\) <subject> embedding:x BREAK {c|d} <|startoftext|> " + "word " * 99
    prompt, pose = PosePrompt.execute(reply=reply, template="[pose]").args
    (chunk,) = build_clip("sd15").tokenize(prompt)["l"]
    assert {weight for _, weight in chunk} == {1.0}
    assert pose.startswith("big a b break c d word")


@pytest.mark.parametrize(
    ("reply", "message"),
    [
        ("<think>Let me see", "max_length"),
        ("", "No one pose"),
        ("I cannot see the image.", "cannot see"),
        ("1. sitting\n2. lying", "No one pose"),
        ("POSE: ()", "No one"),
    ],
)
def test_a_reply_with_no_pose_is_an_error(reply, message):
    with pytest.raises(MagicInsertError, match=message):
        PosePrompt.execute(reply=reply)


def test_the_llm_sees_the_scene_and_the_spot():
    scene = flat_scene((0.2, 0.6, 0.2), 1536, 768)
    text, images, *where = SuggestPose.execute(scene=scene, noun="fox", x=0.25, y=0.75, size=0.25).args
    assert "fox" in text
    assert where == [0.25, 0.75, 0.25]
    whole, close = ((image[..., 0] > 0.9).nonzero().float() for image in images)
    assert torch.allclose(whole.amax(0), torch.tensor([192 + 288.0, 192 + 26]), atol=2)
    assert torch.allclose(close.mean(0), torch.tensor(384.0), atol=3)
    with pytest.raises(OutsideSceneError):
        SuggestPose.execute(scene=scene, x=2.0)
