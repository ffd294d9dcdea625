from dataclasses import replace
from typing import Any

from comfy_api.latest import io

from ..compositing.composite import Composite
from ..compositing.document import names
from ..compositing.layer import Layer
from ..compositing.merged import merged_effects, merged_shading, merged_subject, unshaded
from .base import Menu, Node, composite_input, number, picture_outputs, schema
from .batches import flattened, image_batch, layer_output, rendered


class Flatten(Node):
    @classmethod
    def define_schema(cls) -> io.Schema:
        return schema(
            "MagicInsertFlatten",
            "Flatten",
            Menu.FILES,
            "Gives the picture of a composite, so that any node before it can be bypassed.",
            [composite_input()],
            picture_outputs()[:1],
        )

    @classmethod
    def run(cls, composite: tuple[Composite, ...]) -> io.NodeOutput:
        return io.NodeOutput(flattened(composite))


class SplitLayers(Node):
    @classmethod
    def define_schema(cls) -> io.Schema:
        outputs = [
            io.Image.Output(
                display_name="subject", tooltip="RGBA, with its shading. Goes on top, in normal mode."
            ),
            io.Image.Output(display_name="shadow", tooltip="Goes over the scene, in multiply mode."),
            io.Image.Output(display_name="light", tooltip="Goes over the shadow, in screen mode."),
            io.Mask.Output(display_name="effect_mask", tooltip="How strongly the effects change each pixel."),
            *picture_outputs(),
            io.Custom("LAYERS").Output(
                display_name="layers", tooltip="The first picture, for Image Compositor."
            ),
            io.Image.Output(display_name="unshaded", tooltip="RGBA. The subject without its shading."),
            io.Image.Output(display_name="shading", tooltip="Goes over `unshaded`, in multiply mode."),
            io.Image.Output(display_name="highlights", tooltip="Goes over the shading, in screen mode."),
        ]
        return schema(
            "MagicInsertSplitLayers",
            "Split Layers",
            Menu.FILES,
            "Gives the subjects, their shadows and their light as layers for any paint program.",
            [
                composite_input(),
                number("shadow_strength", 1, 0, 3, "Lighten or deepen the shadow without making it again."),
                number("light_strength", 1, 0, 3, "Dim or brighten the reflection and bounced light."),
                number("shading_strength", 1, 0, 3, "Weaken or strengthen the light on the subject."),
            ],
            outputs,
        )

    @classmethod
    def run(
        cls,
        composite: tuple[Composite, ...],
        shadow_strength: float,
        light_strength: float,
        shading_strength: float,
    ) -> io.NodeOutput:
        def scaled(each: Composite) -> Composite:
            return replace(
                each,
                shadow=each.shadow.scaled(shadow_strength),
                contact=each.contact.scaled(shadow_strength),
                mirror=each.mirror.scaled(shadow_strength),
                light=each.light.scaled(light_strength),
                shading=each.shading and each.shading.scaled(shading_strength),
            )

        results = tuple(each.for_each(scaled) for each in composite)
        return io.NodeOutput(
            layer_output(results, merged_subject, 4),
            layer_output(results, lambda each: merged_effects(each)[0], 3),
            layer_output(results, lambda each: merged_effects(each)[1], 3),
            layer_output(results, Composite.effect_strength),
            rendered(results),
            results,
            _document(results[0]),
            layer_output(results, lambda each: merged_subject(unshaded(each)), 4),
            layer_output(results, lambda each: merged_shading(each)[0], 3),
            layer_output(results, lambda each: merged_shading(each)[1], 3),
        )


def _document(composite: Composite) -> dict[str, Any]:
    stack = [("Scene", "normal", Layer(composite.extent.bounds, composite.scene, 0))]
    subjects = list(zip(names(composite), composite.subjects, strict=True))
    for name, each in subjects:
        stack += [(f"{name} shadow", "multiply", each.shadow), (f"{name} light", "screen", each.light)]
    # Shading stays in the subject, since the editor would screen it in linear light.
    stack += [(name, "normal", each.visible_subject) for name, each in subjects]
    layers = [
        {
            "type": "raster",
            "name": name,
            "image": image_batch([layer.pixels]),
            "x": layer.bounds.left,
            "y": layer.bounds.top,
            "z_index": index,
            "blend_mode": mode,
        }
        for index, (name, mode, layer) in enumerate(stack)
        if not layer.bounds.empty
    ]
    return {"version": 1, "canvas": tuple(composite.extent), "layers": layers}
