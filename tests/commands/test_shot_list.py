"""Reading a shot list, and fitting a workflow to its shots."""

import json
import random
import string
from pathlib import PureWindowsPath

import pytest

from magic_insert.commands import workflows
from magic_insert.commands.case_prompt import PICTURE_SAVERS, CasePrompts, Pictures
from magic_insert.commands.shot_list import cells
from magic_insert.commands.shot_list.reading import from_csv, from_folders
from magic_insert.commands.shot_list.takes import Take, check_fit, in_cache_order
from magic_insert.commands.workflows import api_workflow, inputs_of, of_class, upstream
from magic_insert.common.errors import MagicInsertError
from magic_insert.common.files import MAX_NAME, file_stem
from pictures import figure
from shots import draw, save

CLEAN = (
    "name,subject,scene,x,size,flip,seed\n"
    "one,subjects/dog.png,scenes/cave.png,0.25,0.07,yes,1234\n"
    "two,subjects/cat.png,scenes/beach.png,-0.1,,no,\n"
)
SEMICOLONS = CLEAN.replace(",", ";")


@pytest.fixture
def read(tmp_path):
    draw(tmp_path)

    def shots_of(text, workflow=None):
        (tmp_path / "list.csv").write_bytes(text if isinstance(text, bytes) else text.encode())
        listed = from_csv(tmp_path / "list.csv")
        if workflow:
            check_fit(listed, CasePrompts(api_workflow(workflow), Pictures("in")))
        listed.refuse_faults()
        return listed.shots

    return shots_of


def fitted(name, shot):
    return CasePrompts(api_workflow(name), Pictures("in")).fitted(shot.case)[0]


@pytest.mark.parametrize(
    "text",
    [
        CLEAN,
        "\ufeff" + CLEAN.replace("\n", "\r\n"),
        CLEAN.replace("\n", "\r"),
        CLEAN.replace(",", "\t"),
        CLEAN.replace(",", " , "),
        "sep=;\n" + SEMICOLONS.replace("0.", "0,").replace("1234", "1.234"),
        CLEAN.replace("0.25", '"0,25"')
        .replace("0.07", "7 %")
        .replace("1234", "1234.0")
        .replace("-0", "\u22120"),
        "Spring campaign;;;\n;;;\n" + SEMICOLONS.replace("\n", "\n;;;;;;\n\n"),
        CLEAN.upper().replace("ONE", "one").replace("TWO", "two").replace("YES", "TRUE"),
        CLEAN.replace("/", "\\"),
        CLEAN.replace("subjects/", "D:\\Jobs\\spring\\subjects\\").replace("scenes/", ".\\scenes\\"),
        "".join(f",{line},,\n" for line in CLEAN.splitlines()),
        CLEAN.replace("two", f"# a comment\n{CLEAN.splitlines()[0]}\ntwo"),
        CLEAN.replace("name", "Shot").replace("seed", "seed,notes"),
    ],
)
def test_a_list_as_people_save_it(text, read, tmp_path):
    found = [
        (s.name, s.case.photos[0].picture, s.case.scene, s.case.placement, s.case.seed) for s in read(text)
    ]
    dog, cat, cave, beach = (
        tmp_path / f"{n}.png" for n in ("subjects/dog", "subjects/cat", "scenes/cave", "scenes/beach")
    )
    assert found == [
        ("one", dog, cave, {"x": 0.25, "size": 0.07, "flip": True}, 1234),
        ("two", cat, beach, {"x": -0.1, "flip": False}, None),
    ]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (CLEAN.replace("one", "café").encode("cp1252"), "CSV UTF-8"),
        (CLEAN.encode("utf-16"), "CSV UTF-8"),
        (CLEAN.partition("\n")[2], "no row of headings"),
        (CLEAN.partition("\n")[0], "no shots"),
        (CLEAN.replace("size", "sise"), "Call it `size`"),
        (CLEAN.replace("size", "X"), "two columns for `x`"),
        (
            "Title\n\n" + CLEAN.replace("dog", "cow").replace("-0.1", "640"),
            "(?s)Row 4: subject.*Row 5: x.*not pixels",
        ),
        (CLEAN.replace("scenes/cave.png", "list.csv"), "Row 2: scene .* not a picture"),
        (CLEAN.replace("scenes/cave.png", ""), "Row 2: it has no scene"),
        (CLEAN.replace("0.25", "nan"), "Row 2: x .* not a number"),
        (CLEAN.replace("-0.1,,no,", "0,5,,,"), "Row 3: it has more cells"),
        (CLEAN.replace("1234", '"1234'), "Row 2: a quote is left open"),
        (CLEAN.replace("1234", "1.23E+15"), "Row 2: seed .* lost digits"),
        (CLEAN.replace("1234", "1.000"), "Row 2: seed .* thousands or decimals"),
        (CLEAN.replace("two", "ONE.png"), "Row 3: name .* same files as row 2"),
        (CLEAN.replace("x,", "left,"), "(?s)Row 2: give either.*Row 3: a box needs"),
        (
            SEMICOLONS.replace("seed", "picks").replace("1234", '{"add": [[300, 20]]}'),
            "Row 2: picks .* not pixels",
        ),
        (CLEAN.replace("seed", "prompt"), "Row 2: the prompt needs <subject>"),
    ],
)
def test_each_fault_is_named_before_any_work(text, message, read):
    with pytest.raises(MagicInsertError, match=message):
        read(text, "magic-insert")


@pytest.mark.parametrize("suffix", ["png", "jpg"])
def test_a_picture_that_is_cut_off_is_named(suffix, read, tmp_path):
    save(figure()[:3], path := tmp_path / f"scenes/cut.{suffix}")
    path.write_bytes(path.read_bytes()[:-200])
    with pytest.raises(MagicInsertError, match=r"Row 2: scene .* not a picture"):
        read(CLEAN.replace("cave.png", path.name))


def test_ranges_are_the_widgets_own():
    from magic_insert.nodes import DeshadowPaste, MureStitchMultiRef

    fields = [field for node in (DeshadowPaste, MureStitchMultiRef) for field in node.define_schema().inputs]
    assert {field.id: (field.min, field.max) for field in fields if field.id in cells.RANGES} == cells.RANGES


def test_any_name_gives_a_plain_file_name():
    chance, letters = random.Random(0), string.printable + "..//\\\\猫é\0"
    for name in (
        "CON",
        "nul.txt",
        "..",
        "猫" * 200,
        *("".join(chance.choices(letters, k=6)) for _ in range(2000)),
    ):
        path = PureWindowsPath(f"{(stem := file_stem(name))}.png")
        assert (path.name, stem[0] != ".", len(stem.encode()) <= MAX_NAME) == (str(path), True, True)
        assert stem.partition(".")[0].upper() not in ("CON", "NUL")
    assert file_stem("sh010 v1.2 (café)") == "sh010 v1.2 (café)"


def test_two_folders_give_every_pair_with_masks_and_distinct_names(tmp_path):
    subjects, scenes = draw(tmp_path, subjects=("dog", "cat/1", "cat/2"), scenes=["beach"])
    save(figure()[3:], subjects / "dog-mask.png")
    for name in ("HILL.jpg", "hill.bmp"):
        save(figure()[:3], scenes / name)
    shots = from_folders(subjects, scenes).shots
    assert [shot.name for shot in shots[:3]] == ["dog in beach", "dog in hill", "dog in HILL 2"]
    assert [(len(shot.case.photos), bool(shot.case.photos[0].mask)) for shot in shots[::3]] == [
        (1, True),
        (2, False),
    ]


def test_shots_that_share_work_run_together(read):
    rows = ("dog,cave,1", "cat,cave,1", "dog,beach,1", "dog,cave,2", "dog,cave,1")
    text = "".join("subjects/{}.png,scenes/{}.png,{}\n".format(*row.split(",")) for row in rows)
    takes = [Take(shot) for shot in read(f"subject,scene,seed\n{text}")]
    assert [take.shot.row for take in in_cache_order(takes)] == [2, 6, 5, 4, 3]


def test_a_rows_values_reach_their_nodes_and_none_trains_again(read):
    first, second = (
        fitted("magic-insert", shot)
        for shot in read(
            "subject;scene;noun;seed;prompt;picks;y\n"
            'subjects/dog.png;scenes/cave.png;beagle;7;a <subject> asleep;{"add": [[0.5, 0.5]]};0,6\n'
            'subjects/dog.png;scenes/beach.png;;8;;{"add": [[0.5, 0.5]]}\n'
        )
    )
    assert inputs_of(first, "Subject prompt")["text"] == "a <subject> asleep"
    assert (inputs_of(first, "Sampler")["seed"], inputs_of(first, "Deshadow Paste")["y"]) == (7, 0.6)
    picked = [node["_meta"]["title"] for node in first.values() if node["inputs"].get("picks")]
    assert picked == ["Select Subject"]
    (trainer,) = of_class(first, *workflows.TRAINERS)
    assert all(first[key] == second[key] for key in upstream(first, trainer))
    assert any("beagle" in second[key]["inputs"].values() for key in upstream(second, trainer))


def test_a_box_and_feet_stand_for_each_other(read):
    box, feet = read(
        "subject,scene,left,top,right,bottom,x,y,size\n"
        "subjects/dog.png,scenes/cave.png,0.1,0.2,0.3,0.7,,,\nsubjects/dog.png,scenes/cave.png,,,,,0.2,0.7,0.5\n"
    )
    pasted = inputs_of(fitted("instant", box), "Deshadow Paste")
    assert (pasted["x"], pasted["y"], pasted["size"]) == pytest.approx((0.2, 0.7, 0.5))
    edges = inputs_of(fitted("murestitch", feet), "MureStitch Multi-Ref")
    assert ((edges["left"] + edges["right"]) / 2, edges["top"], edges["bottom"]) == pytest.approx(
        (0.2, 0.2, 0.7)
    )


@pytest.mark.parametrize("name", sorted(set(workflows.names()) - {"bootstrap"}))
def test_every_template_takes_a_shot(name, read):
    prompts = CasePrompts(workflow := api_workflow(name), Pictures("in"))
    prompt, uploads = prompts.fitted(read(CLEAN)[0].case)
    loaded = {
        value
        for key in upstream(prompt, prompts.result[0])
        for value in map(str, prompt[key]["inputs"].values())
    }
    assert all({path, path.rpartition("/")[0]} & loaded for path in uploads)
    assert (len(uploads), len(of_class(workflow, *PICTURE_SAVERS))) == (2, 1)
    assert prompts.placers
    assert prompts.selections
    assert bool(prompts.encoder) == bool(of_class(workflow, "CLIPTextEncode", "MagicInsertStoredPrompt"))


def test_an_exported_workflow_is_left_with_no_loose_wire(read, tmp_path):
    extra = {
        "score": {"class_type": "MagicInsertScore", "inputs": {}},
        "shown": {"class_type": "PreviewAny", "inputs": {"source": ["score", 0]}},
    }
    prompt, _ = CasePrompts(api_workflow("instant") | extra, Pictures("in")).fitted(read(CLEAN)[0].case)
    assert not prompt.keys() & extra.keys()
    (file := tmp_path / "mine.json").write_text(json.dumps({"shown": extra["shown"]}))
    with pytest.raises(MagicInsertError, match="Export it again"):
        workflows.load(str(file))
