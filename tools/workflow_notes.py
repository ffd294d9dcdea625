"""What each template says of itself: on its thumbnail, and in the note that it opens with."""

from typing import NamedTuple

from ..models.catalog import ModelFile, size_text

FAMILIES = {
    "sam2": "the selection models",
    "sd_xl": "SDXL",
    "ip-adapter": "a style adapter",
    "controlnet": "a ControlNet",
    "flux-2-klein": "FLUX.2 klein",
    "ObjectStitch": "ObjectStitch",
    "depth": "a depth model",
    "qwen3.5": "a vision LLM",
}
# `web/templates.css` knows our notes by this block's language, and enlarges their text.
FOLDER = "\n```magic-insert\n{}\n```"
PICTURE = "the picture in" + FOLDER.format("output/magic-insert")
LAYERS = "the picture, and a **PSD** of its layers, in" + FOLDER.format("output/magic-insert")
LORA = "a LoRA, to add after the insertion model of any template, in" + FOLDER.format(
    "models/loras/insertion"
)

LOAD = "Load a subject and a scene."
OUTLINE = "If the outline is wrong, click to add, right-click to remove, or drag a box."
NOUN = "Set `noun` to what it is, such as dog."
DRAG = "Drag it into place."
RUN = "Press **Run**."
TRAIN = "Press **Run**. The first run trains the subject, which is slow. Later runs find it again."
PLACING = (LOAD, OUTLINE, DRAG, RUN)
LEARNING = (LOAD, OUTLINE, NOUN, DRAG, TRAIN)
PHOTOS = "Upload 1 to 10 photos of the object, and load a scene."
PAGES = "Page through the outlines, and correct any."
DRAWN = "It uses no diffusion model, and is not the paper's method."
SHADOW = "move the shadow, match the colours, or stand it behind something"
CANDIDATES = "choose among three candidates, or change the prompt or the seed"


class About(NamedTuple):
    headline: str
    gives: str
    steps: tuple[str, ...]
    below: str  # what the second row of nodes offers
    saves: str = LAYERS


ABOUT = {
    "instant": About(
        "Light and shadow",
        f"Your subject in the scene's light, in seconds. {DRAWN} For the scene's art style, open `restyle`.",
        PLACING,
        SHADOW,
    ),
    "two-subjects": About(
        "Two subjects, one light",
        f"Two subjects in one scene. The one whose feet are lower stands in front. {DRAWN}",
        (
            "Load two subjects and a scene.",
            OUTLINE,
            "Drag each into place. The second is below the first.",
            RUN,
        ),
        SHADOW,
    ),
    "many-scenes": About(
        "A folder of scenes",
        f"One subject at the same spot in every scene of a folder. {DRAWN}",
        ("Load a subject, and upload or choose a folder of scenes.", OUTLINE, DRAG, RUN),
        "move the shadow, or match the colours",
    ),
    "behind-things": About(
        "Hidden by what is nearer",
        f"Your subject, hidden by whatever is nearer than its feet. {DRAWN}",
        PLACING,
        "check the depth, move the shadow, or match the colours",
    ),
    "generated-shadow": About(
        "A painted shadow",
        "Your subject as it is, with a shadow and a reflection that a model paints.",
        PLACING,
        "try another shadow, match the colours, or stand it behind something",
    ),
    "restyle": About(
        "The scene's style, fast",
        "Your subject repainted in the scene's style, with its shadow, and no training. "
        "This is the pack's shortcut; the paper's method is `magic-insert`.",
        (LOAD, OUTLINE, DRAG, "For another try, change `seed`.", RUN),
        "stand it behind something, or change the prompt",
    ),
    "magic-insert": About(
        "The scene's style, trained",
        "The paper's method. Learns your subject, and paints it in the scene's style, in the same pose.",
        LEARNING,
        CANDIDATES,
    ),
    "magic-insert-repose": About(
        "A new pose, by prompt",
        "Learns your subject, and paints it in the scene's style in the pose that you write.",
        (LOAD, OUTLINE, "Set `noun`, and write the pose in the prompt, after `<subject>`.", DRAG, TRAIN),
        "choose among three candidates, or change the seed",
    ),
    "magic-insert-llm": About(
        "A new pose, by an LLM",
        "Learns your subject, and paints it in the scene's style, in a pose that an LLM picks for the spot.",
        (LOAD, OUTLINE, NOUN, "Drag it into place, and set `noun` there too.", TRAIN),
        "read the pose, choose among three candidates, or change the seed",
    ),
    "magic-insert-sdxl": About(
        "With SDXL alone",
        "Learns your subject, and paints it and its shadow in the scene's style. The pose may change.",
        LEARNING,
        CANDIDATES,
    ),
    "no-training": About(
        "Restyled from its outline",
        "Your subject's outline, filled in the scene's style. It keeps less likeness than `magic-insert`.",
        (LOAD, OUTLINE, "Say what it is in Noun.", DRAG, RUN),
        "choose among three candidates, or change the seed",
    ),
    "bootstrap": About(
        "Teach shadows a style",
        "Teaches the model that paints shadows a style, from its own pictures with the subject taken out.",
        (
            "Set `style`, or leave it empty for many.",
            "Run only Filter Pairs, and click any pair that it judged wrongly.",
            "Press **Run** to train.",
        ),
        "check the outlines, or wire Load Pictures in place of Decode to use your own pictures",
        LORA,
    ),
    "murestitch": About(
        "An object from its photos",
        "Learns an object from its photos, and paints it into a box from a view that fits.",
        (
            PHOTOS,
            PAGES,
            "The `lora` recipe fits a small card; `paper` needs 15 GB.",
            "Drag the box.",
            TRAIN,
        ),
        "",
        PICTURE,
    ),
    "murestitch-styled": About(
        "From photos, restyled",
        "Learns an object from its photos, finds a view that fits, and paints that in the scene's style.",
        (PHOTOS, PAGES, "Say what it is in Noun.", "Drag the box.", TRAIN),
        "choose among three candidates, or change the seed",
    ),
}


def note(name: str, files: list[ModelFile]) -> str:
    about, size = ABOUT[name], size_text(sum(file.gigabytes for file in files))
    models = [family for start, family in FAMILIES.items() if any(f.name.startswith(start) for f in files)]
    paragraphs = [
        f"### {about.headline}",
        about.gives,
        "\n".join(f"{number}. {step}" for number, step in enumerate(about.steps, 1)),
        about.below and f"**Below**, you can {about.below}.",
        f"**Downloads** {size}: {', '.join(models)}. If you lack any, press the yellow button by Run.",
        f"**Saves** {about.saves}",
    ]
    return "\n\n".join(filter(None, paragraphs))
