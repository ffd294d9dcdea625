"""LLM-guided poses (Magic Insert, section 4.1): what a vision LLM is asked, and reading its reply."""

import re

from ...common.errors import MagicInsertError

MAX_WORDS = 30  # so that the whole prompt fits CLIP's 77 tokens
MAX_REPLY = 200_000  # characters read from the end of a reply, to bound the time of the patterns

# In order of trust: a JSON key, a label that starts a line, a label after a sentence.
_LABELS = (
    r'"pose"\s*:\s*"((?:[^"\\\n]|\\.)+)"',
    r"^[ \t*#>`-]*(?:final )?pose[*` ]*:[\s*`]*(.+)",
    r"[.!] +\**pose[* ]*:[ *]*(.+)",
)
_CHATTER = re.compile(
    r"(sure|okay|ok|certainly|of course|great|here|i|let me|this|that|hope|note"
    r"|would|feel free|based on|sorry|the (?:spot|scene|image|picture|red|box|ground|pose))\b|.*[:?!]$",
    re.IGNORECASE,
)


def instruction(noun: str, wish: str) -> str:
    extra = f"The artist adds: {wish} " if wish else ""
    return (
        f"The first picture is a scene. A {noun} will be painted into the red box. The second picture is a "
        f"close-up of that spot. Choose a natural pose for the {noun} there, which suits the ground and "
        f"interacts with what is nearby. {extra}The {noun} is painted alone and cut out, so describe only "
        "its body, gaze and expression, in under 20 words, starting with a verb ending in -ing. "
        "End your answer with one line in this form:\n"
        "POSE: sitting cross-legged, leaning to the left, warming both hands"
    )


def pose_in(reply: str) -> str:
    """The pose as plain words, with nothing that a prompt parser would act on."""
    answer = re.split(r"</think(?:ing)?>|<channel\|>", reply[-MAX_REPLY:])[-1]
    if re.search(r"<think(?:ing)?>", answer):
        raise MagicInsertError("The reply ends in the middle of its reasoning. Raise the LLM's `max_length`.")
    answer = re.sub(r"```\w*[ \t\r]*\n", "```\n", answer)  # a fence's language
    labelled = (re.findall(label, answer, re.IGNORECASE | re.MULTILINE) for label in _LABELS)
    if not (candidates := next(filter(None, labelled), [])[-1:]):
        fenced = re.findall(r"```([^`]+)```", answer)
        lines = [line.strip(" \t\r*#>-`") for line in (fenced[-1] if fenced else answer).split("\n")]
        after_colon = [line.rpartition(": ")[2] for line in lines if re.search(r"\bpose\b[^:]*: ", line)]
        quoted = re.findall(r'["\u201c]([^"\u201c\u201d\n]+)["\u201d]', "\n".join(lines))
        candidates = [line for line in lines if line and not _CHATTER.match(line)] or after_colon or quoted
    if len(candidates) != 1 or not (pose := _plain(candidates[0])):
        raise MagicInsertError(
            "No one pose was found in the reply, which should end with a line 'POSE: ...'. "
            f"It was: {answer.strip()[:200]!r}"
        )
    return pose


def _plain(text: str) -> str:
    # Tags such as <lora:x:1>, embeddings, weights and wildcards go whole; then all other punctuation.
    text = re.sub(r"<[^<>]*>|embedding:\S*|:\s*-?[\d.]+|__\w+__", " ", text[:2000].lower())
    words = re.sub(r"[^\w,'-]+|_", " ", re.sub(r"[.;]\s", ", ", text)).split()[:MAX_WORDS]
    return " ".join(words).replace(" ,", ",").strip(" ,'-")
