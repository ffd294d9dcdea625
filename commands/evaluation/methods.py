"""The methods that the two papers compare, each made from one of the pack's workflows."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace

from ...models.catalog import ModelFile
from ..case_prompt import PICTURE_SAVERS, SELECT, STYLE_TITLE
from ..cases import Case
from ..workflows import Prompt, api_workflow, bypass, files_of, inputs_of, of_class, titled, upstream
from .datasets import note_for

COMPARISON = "comparison"  # in place of a workflow's name


@dataclass(frozen=True)
class Method:
    name: str  # as its paper has it
    template: str
    changes: tuple[Callable[[Prompt], None], ...] = ()
    described: bool = False  # a description of the subject is all that it has to go by

    @property
    def option(self) -> str:
        return self.name.lower().replace(" ", "-")

    def workflow(self) -> Prompt:
        prompt = api_workflow(self.template)
        for change in self.changes:
            change(prompt)
        # Score needs the first selection, whether or not the method does.
        ends = [*of_class(prompt, *PICTURE_SAVERS), of_class(prompt, SELECT)[0]]
        used = {key for end in ends for key in upstream(prompt, end)}
        return {key: node for key, node in prompt.items() if key in used}

    def case(self, case: Case) -> Case:
        words = note_for(case.photos[0].picture).rstrip(".") if self.described else ""
        prompt = words and f"{words}, full body, on a plain background"
        return replace(case, prompt=prompt, style=note_for(case.scene))


def _styled_subject(prompt: Prompt) -> None:
    """The tables measure the subject as it is painted. It is painted once: Pick Best ranks by likeness."""
    inputs_of(prompt, "Canvas")["batch_size"] = 1
    for key in of_class(prompt, *PICTURE_SAVERS):
        prompt[key]["inputs"]["images"] = [titled(prompt, "Decode"), 0]


def _no_controlnet(prompt: Prompt) -> None:
    bypass(prompt, "ControlNetApplyAdvanced", ("positive", "negative"))


def _no_fine_tuning(prompt: Prompt) -> None:
    bypass(prompt, "MagicInsertMureStitchFinetune", ("model",))


def _style_aligned(prompt: Prompt) -> None:
    """In place of Style Inject. The scene is inverted under its description, against an empty prompt."""
    (key,) = of_class(prompt, "MagicInsertStyleInject")
    inputs = {name: prompt[key]["inputs"][name] for name in ("model", "style")}
    inputs["vae"] = inputs_of(prompt, "Decode")["vae"]
    for name, title in (("positive", STYLE_TITLE), ("negative", "Empty prompt")):
        text = {"clip": inputs_of(prompt, "Negative prompt")["clip"], "text": ""}
        prompt[title] = {"class_type": "CLIPTextEncode", "inputs": text, "_meta": {"title": title}}
        inputs[name] = [title, 0]
    prompt[key] = {"class_type": "MagicInsertStyleAligned", "inputs": inputs}


# The first six are the rows of Magic Insert's tables 1 to 3, and the last two MureObjectStitch's figure 3.
METHODS = (
    Method(
        "StyleAlign Prompt", "no-training", (_styled_subject, _style_aligned, _no_controlnet), described=True
    ),
    Method("StyleAlign ControlNet", "no-training", (_styled_subject, _style_aligned)),
    Method("InstantStyle Prompt", "no-training", (_styled_subject, _no_controlnet), described=True),
    Method("InstantStyle ControlNet", "no-training", (_styled_subject,)),
    Method("Magic Insert", "magic-insert", (_styled_subject, _no_controlnet)),
    Method("Magic Insert ControlNet", "magic-insert", (_styled_subject,)),
    Method("ObjectStitch", "murestitch", (_no_fine_tuning,)),
    Method("MureObjectStitch", "murestitch"),
)


def files_for(methods: Iterable[Method]) -> list[ModelFile]:
    return list(dict.fromkeys(file for method in methods for file in files_of(method.workflow())))
