from comfy_api.latest import io
from torch import Tensor

from ..common.errors import MagicInsertError
from ..compositing.geometry import Placement
from ..models.pose.prompts import instruction, pose_in
from ..models.pose.spot import spot_pictures
from .base import Menu, Node, placement_inputs, placement_outputs, schema, text, with_preview
from .batches import image_batch, pictures
from .previews import for_canvas, preview

SLOT = "[pose]"


class SuggestPose(Node):
    @classmethod
    def define_schema(cls) -> io.Schema:
        return with_preview(
            schema(
                "MagicInsertSuggestPose",
                "Suggest Pose",
                Menu.SUBJECT,
                "Prepares the question that asks a vision LLM how the subject should pose at a spot.",
                [
                    io.Image.Input("scene", tooltip="One picture."),
                    text("noun", "character", "What the subject is, such as dog or robot."),
                    text("wish", "", "Anything to add, such as a mood."),
                    *placement_inputs(),
                ],
                [
                    io.String.Output(display_name="instruction", tooltip="The LLM's prompt."),
                    io.Image.Output(
                        display_name="images", tooltip="The scene and a close-up, with the spot boxed."
                    ),
                    *placement_outputs(),
                ],
            )
        )

    @classmethod
    def run(cls, scene: Tensor, noun: str, wish: str, **where: float) -> io.NodeOutput:
        first, *others = pictures("scene", scene)
        if others:
            raise MagicInsertError(
                f"`scene` is a batch of {len(scene)}. Give one picture, or a list of them."
            )
        images = spot_pictures(first, Placement(where["x"], where["y"], where["size"]))
        return io.NodeOutput(
            instruction(noun.strip() or "character", wish.strip()),
            image_batch(list(images)),
            *where.values(),
            ui=for_canvas({"scene": preview(first[:3]), "values": where}),
        )


class PosePrompt(Node):
    @classmethod
    def define_schema(cls) -> io.Schema:
        return schema(
            "MagicInsertPosePrompt",
            "Pose Prompt",
            Menu.SUBJECT,
            "Puts the pose from an LLM's reply into the subject's prompt, as plain words.",
            [
                io.String.Input(
                    "reply", force_input=True, tooltip="From Generate Text, or any node that gives text."
                ),
                text(
                    "template",
                    f"a <subject> {SLOT}, full body, on a plain background",
                    f"{SLOT} is replaced.",
                ),
            ],
            [
                io.String.Output(display_name="prompt", tooltip="For the subject's text encoder."),
                io.String.Output(display_name="pose", tooltip="The pose alone."),
            ],
        )

    @classmethod
    def run(cls, reply: str, template: str) -> io.NodeOutput:
        if SLOT not in template:
            raise MagicInsertError(f"`template` has no {SLOT} to put the pose in.")
        pose = pose_in(reply)
        return io.NodeOutput(template.replace(SLOT, pose), pose)
