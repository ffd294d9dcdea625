"""Which server gets which job."""

import random
from collections import Counter

import pytest

from magic_insert.commands.running.jobs import Board, Job

TRAINS = {"1": {"class_type": "MagicInsertPersonalizeSubject", "inputs": {}}}


def jobs_of(prompt, **counts):
    return [
        Job(f"{name}{n}", name, prompt, {}, [], str, print)
        for name, count in counts.items()
        for n in range(count)
    ]


def board_of(jobs, **loras):
    board = Board(jobs)
    for server, files in loras.items():
        board.join(server, files)
    return board


@pytest.mark.parametrize("seed", range(20))
def test_each_job_is_done_once_and_a_subject_moves_only_from_a_lost_server(seed):
    chance = random.Random(seed)
    jobs = jobs_of(TRAINS, **{name: chance.randint(1, 6) for name in "abcdefg"})
    board, held = board_of(jobs, x=[], y=[], z=[]), {"x": [], "y": [], "z": []}
    done, homes, lost_at = Counter(), {}, chance.randrange(40)
    for step in range(1000):
        if step == lost_at:
            board.leave("z", held.pop("z"))
        own = held[server := chance.choice(list(held))]
        if len(own) < 2 and (job := board.take(server, idle=not own)):
            own.append(job)
            homes.setdefault(job.subject, set()).add(server)
        elif own:
            done[own.pop(0)] += 1
    assert done == Counter(jobs)
    assert all(len(servers - {"z"}) <= 1 for servers in homes.values())


def test_a_subject_goes_back_to_the_server_that_trained_it():
    board = board_of(
        jobs_of(TRAINS, **{"my dog": 2, "cat": 1}), x=[], y=["subjects/my_dog-0123456789ab-600.safetensors"]
    )
    assert board.take("x", idle=True).name == "cat0"
    assert board.take("x", idle=True) is None
    assert board.take("y", idle=True).name == "my dog0"


def test_with_no_training_an_idle_server_takes_half():
    board = board_of(jobs_of({}, dog=5), x=[], y=[])
    assert [board.take(server, idle=True).name for server in "xyxyx"] == [
        "dog0",
        "dog3",
        "dog1",
        "dog4",
        "dog2",
    ]


def test_a_busy_server_leaves_the_last_subject_for_an_idle_one():
    board = board_of(jobs_of(TRAINS, dog=1, cat=1), x=[], y=[])
    assert (board.take("x", idle=True).name, board.take("x", idle=False)) == ("dog0", None)
