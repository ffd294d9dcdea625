from dataclasses import replace
from pathlib import Path
from typing import Any

import folder_paths
from comfy_api.latest import io

from ..compositing.composite import Composite, batch_over
from ..compositing.psd import save_psd
from .base import Menu, Node, composite_input, number, picture_outputs, schema, text
from .batches import image_batch, mask_batch, rendered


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
            "Gives the subject, shadow and light as layers for any paint program.",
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
        results = tuple(
            replace(
                each,
                shadow=each.shadow.scaled(shadow_strength),
                light=each.light.scaled(light_strength),
                shading=each.shading and each.shading.scaled(shading_strength),
            )
            for each in composite
        )
        frame = results[0].extent.bounds
        outputs = [
            batch_over([each.visible_subject for each in results], frame),
            batch_over([each.shadow for each in results], frame),
            batch_over([each.light for each in results], frame),
            mask_batch([each.effect_mask() for each in results]),
            rendered(results),
            results,
            _document(results[0]),
            batch_over([each.unshaded_subject for each in results], frame),
            *(
                batch_over(layers, frame)
                for layers in zip(*(each.shading_layers() for each in results), strict=True)
            ),
        ]
        return io.NodeOutput(*outputs)


def _document(composite: Composite) -> dict[str, Any]:
    # Shading stays in the subject, since the editor would screen it in linear light.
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
        for index, (name, mode, layer) in enumerate(composite.stack(shaded=True))
    ]
    return {"version": 1, "canvas": tuple(composite.extent), "layers": layers}


class SaveLayers(Node):
    @classmethod
    def define_schema(cls) -> io.Schema:
        return schema(
            "MagicInsertSaveLayers",
            "Save Layers",
            Menu.FILES,
            "Saves the scene, the subject and its effects as one layered PSD file in the output folder.",
            [composite_input(), text("filename_prefix", "magic-insert/layers", "As in Save Image.")],
            [],
            is_output_node=True,
        )

    @classmethod
    def run(cls, composite: tuple[Composite, ...], filename_prefix: str) -> io.NodeOutput:
        folder, stem, first, subfolder, _ = folder_paths.get_save_image_path(
            filename_prefix, folder_paths.get_output_directory(), *composite[0].extent
        )
        files = []
        for counter, each in enumerate(composite, first):
            name = f"{stem}_{counter:05}_.psd"
            save_psd(each, Path(folder, name))
            files.append({"filename": name, "subfolder": subfolder, "type": "output"})
        return io.NodeOutput(ui={"files": files})
