"""shots.py against real servers: alone, and behind a real Dask scheduler."""

import json
import os
import signal
import socket

import distributed
import psutil
import pytest
import torch
from PIL import Image
from psd_tools import PSDImage

from magic_insert.commands.client import address
from magic_insert.commands.running.station import ServerError, Station
from magic_insert.commands.shot_list.doubts import Doubts
from magic_insert.commands.shot_list.folder import RECORDS, Folder
from magic_insert.commands.workflows import api_workflow
from magic_insert.common.errors import MagicInsertError
from magic_insert.tools.live_farm import cluster
from magic_insert.tools.live_server import serve
from serving import pixels
from shots import draw, finish, save, sheet, start, until_shots

LIST = """Spring campaign
Name;Subject;Scene;X;Size
=1+1 <i>猫;subjects\\dog.png;scenes\\cave.png;0,25;0,5
blank;subjects\\blank.png;scenes\\cave.png
../up;subjects\\cat.png;scenes\\beach.png;0,75;0,5
"""


def test_a_list_goes_past_a_bad_shot_and_runs_again_only_what_changed(server, tmp_path):
    draw(tmp_path)
    save(torch.ones(3, 64, 64), tmp_path / "subjects/blank.png")
    (listed := tmp_path / "list.csv").write_text(LIST, "utf-8")
    output, copied = tmp_path / "out", f"{server.url.removeprefix('http://')}/#0a1b-2c"

    code, text = finish(start("instant", listed, "--output", output, "--url", copied))
    assert (code, "blank (row 4): " in text, "2 of 3 shots done" in text) == (1, True, True), text
    first, last = output / "=1+1 _i_猫.png", output / "_up.png"
    for picture, x in ((first, 0.25 * 300), (last, 0.75 * 310)):
        assert (pixels(picture).std(-1) > 20).any(0).nonzero()[0].mean() == pytest.approx(x, abs=4)
        assert PSDImage.open(picture.with_suffix(".psd")).size == Image.open(picture).size
    assert [(row["row"], row["name"]) for row in sheet(output / "report.csv") if row["files"]] == [
        ("3", "'=1+1 <i>猫"),
        ("5", "../up"),
    ]
    page = (output / "index.html").read_text("utf-8")
    assert ("=1+1 &lt;i&gt;猫" in page, "<i>" in page, page.count("<img")) == (True, False, 2)

    for picture in (first, last):
        picture.with_suffix(".psd").write_bytes(b"retouched")
    listed.write_text(LIST.replace("0,75", "0,5").replace("blank.png", "dog.png"), "utf-8")
    code, text = finish(start("instant", listed, "--output", output, "--url", server.url))
    assert (code, "2 to run, and 1 done already" in text) == (0, True), text
    assert (
        first.with_suffix(".psd").read_bytes() == (output / "earlier/_up.1.psd").read_bytes() == b"retouched"
    )
    assert sorted(path.name for path in output.glob("earlier/*")) == ["_up.1.png", "_up.1.psd"]
    assert (pixels(last) != pixels(output / "earlier/_up.1.png")).any()


@pytest.mark.skipif(os.name == "nt", reason="Windows has no SIGINT to send")
def test_ctrl_c_leaves_no_prompt_queued_and_the_same_command_goes_on(server, tmp_path):
    folders = draw(tmp_path, scenes="abcdef")
    command = ("many-scenes", *folders, "--output", tmp_path / "out", "--url", server.url)
    # Tests that run in the background ignore Ctrl-C, and the command would inherit that.
    before = signal.signal(signal.SIGINT, signal.default_int_handler)
    running = start(*command)
    signal.signal(signal.SIGINT, before)
    until_shots(running, 2)
    running.send_signal(signal.SIGINT)
    code, text = finish(running)
    assert (code, "Stopped" in text, server.request("/queue")["queue_pending"]) == (1, True, []), text
    done = len(list(tmp_path.glob("out/*.png")))
    assert 2 <= done < 12
    code, text = finish(start(*command))
    assert (code, f"{12 - done} to run" in text) == (0, True), text
    assert (len(list(tmp_path.glob("out/*.psd"))), (tmp_path / "out/earlier").exists()) == (12, False)


def test_a_farm_keeps_subjects_together_and_outlives_a_server_and_a_worker(server, tmp_path):
    workflow = api_workflow("instant") | {
        "unwired": {"class_type": "MagicInsertPersonalizeSubject", "inputs": {}}
    }
    (trains := tmp_path / "trains.json").write_text(json.dumps(workflow))
    folders = draw(tmp_path, subjects="ab", scenes="cdefgh")
    with (
        cluster(tmp_path) as farm,
        serve(tmp_path / "second") as second,
        distributed.Client(farm.address, set_as_default=False) as dask,
    ):

        def run(output, workflow="instant"):
            return start(workflow, *folders, "--output", tmp_path / output, "--scheduler", farm.address)

        def check(output, running):
            code, text = finish(running)
            assert code == 0, text
            for row in (rows := sheet(tmp_path / output / "report.csv")):
                assert (
                    pixels(tmp_path / output / f"{row['name']}.png")
                    == pixels(tmp_path / "both" / f"{row['name']}.png")
                ).all()
            assert len(rows) == len(list((tmp_path / output).glob("*.psd"))) == 12
            assert not (tmp_path / output / "earlier").exists()  # where a shot that is written twice would go
            return text

        workers = [farm.add_worker(each.url) for each in (server, second)]
        dask.wait_for_workers(2, 120)
        assert {c.laddr.ip for w in workers for c in psutil.Process(w.pid).net_connections()} == {"127.0.0.1"}
        dask.run(exec, "import sys; sys.modules['magic_insert'] = None")  # workers need no pack
        check("both", run("both", trains))
        assert len(list(second.base.glob("input/magic-insert-shots/*/0.png"))) == 1
        assert len(list(second.base.glob("output/magic-insert-shots/*.psd"))) == 6

        until_shots(running := run("no worker"), 2)
        workers[1].kill()
        check("no worker", running)

        farm.add_worker(second.url)
        dask.wait_for_workers(2, 120)
        until_shots(running := run("no server"), 2)
        second.process.kill()
        assert f"does not answer at {second.url}" in check("no server", running)


@pytest.mark.parametrize(
    ("typed", "meant"),
    [
        ("localhost:8188", "http://localhost:8188"),
        (" http://127.0.0.1:8188/#5f0c-4e ", "http://127.0.0.1:8188"),
        ("HTTPS://render.example/comfy/?template=instant#x", "https://render.example/comfy"),
        ("[::1]:8188/", "http://[::1]:8188"),
    ],
)
def test_an_address_as_people_give_it(typed, meant):
    assert address(typed) == meant


@pytest.mark.parametrize("typed", ["", "tcp://localhost:8786", "localhost:port", "http:/localhost:8188"])
def test_what_is_no_address_is_refused(typed):
    with pytest.raises(MagicInsertError, match="Write it like"):
        address(typed)


def test_a_silent_server_is_told_from_a_wrong_address(server):
    with socket.socket() as closed, pytest.raises(ServerError, match="does not answer"):  # noqa: PT012
        closed.bind(("127.0.0.1", 0))
        Station(f"127.0.0.1:{closed.getsockname()[1]}").models("loras")
    with pytest.raises(ServerError, match="answers, but not as ComfyUI"):
        Station(f"{server.url}/elsewhere").models("loras")


def test_a_doubt_holds_for_later_shots_that_come_from_the_same_cached_node():
    def prompt(subject):
        return {"load": {"inputs": {"image": subject}}, "select": {"inputs": {"image": ["load", 0]}}}

    doubts, shown = Doubts(), {"pictures": [{"note": "Which dog?", "doubtful": True}, {"note": "Fine."}]}
    assert doubts.about(prompt("dogs"), {"select": {"magic_insert": [json.dumps(shown)]}}) == ["Which dog?"]
    assert (doubts.about(prompt("dogs"), {}), doubts.about(prompt("cat"), {})) == (["Which dog?"], [])


def test_an_output_folder_is_refused_if_a_run_would_harm_it(tmp_path):
    def claim(path, *inputs):
        with Folder(path).claimed(set(inputs)):
            pass

    with pytest.raises(MagicInsertError, match="holds pictures"):
        claim(tmp_path, tmp_path / "dog.png")
    with Folder(tmp_path / "out").claimed(set()), pytest.raises(MagicInsertError, match="Another run"):
        claim(tmp_path / "out")
    (tmp_path / "report.csv").write_text("mine")
    with pytest.raises(MagicInsertError, match="its own report"):
        claim(tmp_path)


def test_several_pictures_are_all_kept_and_a_newer_record_is_refused(tmp_path):
    draw(tmp_path)
    folder, png = Folder(tmp_path / "out"), (tmp_path / "scenes/cave.png").read_bytes()
    assert folder.store("a", "key", {".png": [png, png]}, 1, [])["files"] == ["a.png", "a~2.png"]
    assert folder.store("a", "other", {".png": [png]}, 1, []) == folder.find("a", "other")
    assert sorted(path.name for path in folder.path.glob("**/*.png")) == ["a.1.png", "a.png", "a~2.1.png"]
    (record,) = folder.path.glob(f"{RECORDS}/*.json")
    record.write_text('{"version": 2}')
    with pytest.raises(MagicInsertError, match="newer"):
        folder.find("a", "other")


def test_the_page_shows_a_large_picture_by_a_small_copy(tmp_path):
    Image.new("RGB", (4000, 1000)).save(tmp_path / "large.png")
    record = Folder(tmp_path).store("a", "key", {".png": [(tmp_path / "large.png").read_bytes()]}, 1, [])
    assert Image.open(tmp_path / record["thumbnail"]).size == (480, 120)
