from typing import Any

from comfy_api.latest import io

from ..common.errors import PairError
from ..models.bootstrap.adaptation import adapt
from ..models.bootstrap.pairs import Pair
from ..models.insertion.editor import Editor
from .base import Menu, Node, advanced, integer, number, schema, seed, text
from .pairs import PAIRS
from .training_display import TrainingDisplay, fine_tune_outputs, fine_tune_result


class AdaptInsertModel(Node):
    @classmethod
    def define_schema(cls) -> io.Schema:
        return schema(
            "MagicInsertAdaptInsertModel",
            "Adapt Insert Model",
            Menu.BOOTSTRAP,
            "Trains a LoRA on the filtered pairs, so that the model's shadows suit their style.",
            [
                io.Model.Input(
                    "model", tooltip="An edit or inpainting model. For FLUX.2 klein, the base one."
                ),
                io.Vae.Input("vae", tooltip="The model's VAE."),
                PAIRS.Input("pairs", tooltip="From Filter Pairs. About 50 are enough."),
                io.Conditioning.Input("insert", tooltip="The prompt that Bootstrapped Insert will be given."),
                io.Conditioning.Input(
                    "remove", optional=True, tooltip="Make Pairs' prompt. With it, removal is learned too."
                ),
                text(
                    "name", "", "What the file in models/loras/insertion is called. Empty is the pairs' name."
                ),
                integer("steps", 1000, 1, 5000, "Training steps, of one picture each."),
                advanced(integer("rank", 16, 1, 128, "Of the LoRA.")),
                advanced(number("learning_rate", 1e-4, 1e-6, 1e-2, "AdamW's, held constant.", 1e-6)),
                advanced(seed("Another seed trains again.")),
            ],
            fine_tune_outputs(),
            is_output_node=True,
        )

    @classmethod
    def run(
        cls,
        model: Any,
        vae: Any,
        pairs: tuple[Pair, ...],
        insert: Any,
        remove: Any,
        name: str,
        **settings: Any,
    ) -> io.NodeOutput:
        editor = Editor("Adapt Insert Model", model, vae, insert=insert, remove=remove)
        if not pairs:
            raise PairError(
                "Filter Pairs kept no pair. Click the good ones there, or lower its `strictness`."
            )
        name, display = name.strip() or pairs[0].style, TrainingDisplay()
        return fine_tune_result(
            model, adapt(editor, pairs, insert, remove, name, display, **settings), display
        )
