"""evaluate.py against a real server, on small data sets in the two layouts."""

import json
import re
import shutil
import subprocess
import sys

import pytest
import torch

from magic_insert.commands.case_prompt import CasePrompts, Pictures
from magic_insert.commands.evaluation import report
from magic_insert.commands.evaluation.datasets import cases_in, read_boxes
from magic_insert.commands.evaluation.methods import METHODS, files_for
from magic_insert.commands.evaluation.scoring import FOLDER, RESULT, SCORE, score_nodes
from magic_insert.commands.running.station import ServerError, Station
from magic_insert.commands.workflows import api_workflow, inputs_of, of_class, upstream
from magic_insert.common.errors import MagicInsertError
from magic_insert.tools.comfyui import PACK
from pictures import figure, flat_scene, flattened
from serving import pixels
from shots import save, sheet

CLEAN = "Car 0.jpg 20 40 120 140\nCar 10.jpg 1 2 30 40\n"


def evaluate(server, *arguments):
    command = [sys.executable, PACK / "evaluate.py", *arguments, "--url", getattr(server, "url", server)]
    done = subprocess.run(command, capture_output=True, text=True, encoding="utf-8", check=False)
    return done.returncode, done.stdout + done.stderr


def rows_in(folder):
    return sheet(folder / "scores.csv")


def scored(workflow, case):
    prompts = CasePrompts(workflow, Pictures(FOLDER))
    prompt, uploads = prompts.fitted(case)
    return prompt | score_nodes(prompts, case, "dino-vits16"), uploads


@pytest.fixture
def murecom(tmp_path):
    category = tmp_path / "MureCom/Toy Car"
    for name in ("0", "10"):
        save(flat_scene(width=300, height=200)[0].movedim(-1, 0), category / f"bg/{name}.jpg")
        save(flattened(figure(), torch.rand(3, 256, 256)), category / f"fg1/{name}.jpg")
        save(figure()[3:], category / f"fg1/{name}.png")
    (category / "bg/bbox.txt").write_text(CLEAN)
    return category.parent


def test_subjectplop_resumes_and_keeps_names_as_text(server, tmp_path):
    data, output = tmp_path / "data/SubjectPlop", tmp_path / "out"
    save(figure(), data / "subjects/=1+1 & 猫.png")
    save(torch.ones(3, 64, 64), data / "subjects/blank.png")
    for name in ("a", "b"):
        save(flat_scene()[0].movedim(-1, 0), data / f"backgrounds/{name}.png")
    assert evaluate(server, "instant", data.parent, "--output", output, "--limit", "1")[0] == 0
    (first,) = output.glob("results/*.png")
    written = first.stat().st_mtime_ns
    code, text = evaluate(server, "instant", data.parent, "--output", output)
    assert (code, first.stat().st_mtime_ns) == (1, written)
    assert "2 cases failed" in text
    rows = rows_in(output)
    assert [(row["subject"], row["scene"]) for row in rows[:2]] == [("'=1+1 & 猫", "a"), ("'=1+1 & 猫", "b")]
    untouched = (pixels(first) == pixels(data / "backgrounds/a.png")).all(-1).mean()
    assert float(rows[0]["Scene untouched"]) == pytest.approx(untouched, abs=1e-4)
    assert 0.5 < untouched < 0.97
    assert rows[0]["Subject DINO (facebook/dino-vits16)"] == "missing"
    assert "No subject was found" in rows[2]["error"]
    page = (output / "index.html").read_text("utf-8")
    assert all(part in page for part in ("=1+1 &amp; 猫", "0.514", "-0.147", "not the paper"))


def test_murecom_puts_the_subject_in_its_box(server, murecom, tmp_path):
    (workflow := tmp_path / "mine.json").write_text(json.dumps(api_workflow("instant")))
    assert evaluate(server, workflow, murecom, "--output", tmp_path / "out")[0] == 0
    picture = pixels(tmp_path / "out" / rows_in(tmp_path / "out")[0]["picture"])
    rows = (picture.std(-1) > 4).any(1).nonzero()[0]
    assert (rows.min(), rows.max()) == pytest.approx((40, 140), abs=3)


def test_workflows_that_train_get_each_cases_values(murecom):
    (a, uploads), (b, _) = (scored(api_workflow("murestitch-styled"), case) for case in cases_in(murecom))
    for title in ("References", "MureStitch Finetune"):  # the same, so it is trained once
        assert inputs_of(a, title) == inputs_of(b, title)
    assert sum(path.startswith(inputs_of(a, "References")["folder"] + "/") for path in uploads) == 2
    assert (inputs_of(a, "MureStitch Finetune")["name"], inputs_of(a, "Noun")["value"]) == (
        "Toy Car fg1",
        "toy car",
    )
    assert inputs_of(a, "MureStitch Multi-Ref")["right"] == 0.4
    assert isinstance(inputs_of(a, "Deshadow Paste")["x"], list)
    assert a[a[SCORE]["inputs"]["mask"][0]]["class_type"] == "MagicInsertDeshadowPaste"


def test_only_the_data_sets_subject_is_placed_and_scored(murecom):
    prompt, _ = scored(api_workflow("two-subjects"), cases_in(murecom)[0])
    assert (inputs_of(prompt, "Deshadow Paste")["y"], inputs_of(prompt, "Deshadow Paste 2")["y"]) == (
        0.7,
        0.92,
    )
    assert prompt[prompt[SCORE]["inputs"]["mask"][0]]["_meta"]["title"] == "Deshadow Paste"


def test_a_repainted_subject_is_scored_by_its_new_outline(murecom):
    prompt, _ = scored(api_workflow("restyle"), cases_in(murecom)[0])
    inputs = prompt[SCORE]["inputs"]
    assert (prompt[inputs["composite"][0]]["class_type"], "mask" in inputs) == ("MagicInsertRestyle", False)


@pytest.mark.parametrize(
    ("name", "parts"),
    [
        ("StyleAlign Prompt", "aligned"),
        ("StyleAlign ControlNet", "aligned controlnet"),
        ("InstantStyle Prompt", "adapter"),
        ("InstantStyle ControlNet", "adapter controlnet"),
        ("Magic Insert", "personalized adapter"),
        ("Magic Insert ControlNet", "personalized adapter controlnet"),
        ("ObjectStitch", "stitch"),
        ("MureObjectStitch", "stitch tuned"),
    ],
)
def test_each_method_is_what_its_paper_says_and_lacks_only_model_files(name, parts, server, murecom):
    classes = {
        "aligned": "MagicInsertStyleAligned",
        "personalized": "MagicInsertPersonalizeSubject",
        "adapter": "MagicInsertStyleInject",
        "controlnet": "ControlNetApplyAdvanced",
        "stitch": "MagicInsertMureStitchMultiRef",
        "tuned": "MagicInsertMureStitchFinetune",
        "ranked": "MagicInsertPickBest",
    }
    (murecom / "Toy Car/fg1/0.txt").write_text("a red tin car.")
    (murecom / "Toy Car/bg/0.txt").write_text("watercolour")
    (method,) = (each for each in METHODS if each.name == name)
    prompt, uploads = scored(method.workflow(), method.case(cases_in(murecom)[0]))
    acting = {key: prompt[key] for key in upstream(prompt, RESULT)}
    assert " ".join(part for part, kind in classes.items() if of_class(acting, kind)) == parts
    texts = str([acting[key]["inputs"]["text"] for key in of_class(acting, "CLIPTextEncode")])
    assert ("red tin car" in texts, "watercolour" in texts) == ("Prompt" in name, "StyleAlign" in name)
    with pytest.raises(ServerError) as refusal:
        Station(server.url).start(prompt, {path: read() for path, read in uploads.items()})
    files = [file.name for file in files_for([method])]
    reasons = str(refusal.value).partition("workflow: ")[2].split("; ")
    assert all(any(file in reason for file in files) for reason in reasons), reasons


def test_methods_stand_beside_their_published_rows(tmp_path):
    def row(method, value):
        scores = {"Subject DINO": {"value": value, "checkpoint": "dino"}}
        return {"method": method, "subject": "dog", "scene": "cave", "picture": "a.png", "scores": scores}

    report.write(
        [row("StyleAlign Prompt", 0.1), row("StyleAlign Prompt", 0.2), row("ObjectStitch", 0.7)], "", tmp_path
    )
    page = re.sub("<[^>]*>|\\s", "", (tmp_path / "index.html").read_text("utf-8"))
    assert "StyleAlignPrompt,published0.2230.7430.2660.299StyleAlignPrompt0.150missing" in page
    assert "ObjectStitch0.700" in page
    assert [each["method"] for each in rows_in(tmp_path)] == ["StyleAlign Prompt"] * 2 + ["ObjectStitch"]


def test_what_stops_a_run_is_said_in_words(server, murecom, tmp_path):
    shutil.copy(PACK / "workflows/instant.json", tmp_path)
    for arguments, message in (
        ((server, "murestitch", murecom), "--models ObjectStitch.pth"),
        ((server, tmp_path / "instant.json", murecom), "Export (API)"),
        ((server, "comparison", murecom), "--models comparison"),
        ((server, "instant", PACK / "docs"), "neither SubjectPlop"),
    ):
        code, text = evaluate(*arguments, "--output", tmp_path / "out")
        assert (code, message in text, "Traceback" in text) == (1, True, False), text


@pytest.mark.parametrize(
    "text",
    [
        "\ufeff" + CLEAN.replace("\n", "\r\n"),
        "\n\n" + CLEAN.replace("\n", " \n\n"),
        CLEAN.replace("Car", "Sports Car 2"),
        CLEAN.replace(" ", "\t").strip(),
    ],
)
def test_boxes_as_people_save_them(text, tmp_path):
    (tmp_path / "bbox.txt").write_bytes(text.encode())
    assert read_boxes(tmp_path / "bbox.txt") == {"0.jpg": (20, 40, 120, 140), "10.jpg": (1, 2, 30, 40)}


def test_a_bad_box_names_its_line(tmp_path):
    (tmp_path / "bbox.txt").write_text(CLEAN + "Car 3.jpg 1 2 3\n")
    with pytest.raises(MagicInsertError, match="line 3"):
        read_boxes(tmp_path / "bbox.txt")


def test_an_empty_box_file_does_not_drop_its_category_in_silence(tmp_path):
    (tmp_path / "bbox.txt").write_text("\n")
    with pytest.raises(MagicInsertError, match="is empty"):
        read_boxes(tmp_path / "bbox.txt")
