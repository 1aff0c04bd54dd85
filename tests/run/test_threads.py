import pytest

from hpcmm.run.threads import ThreadChoice


def threads_used(choice, seconds, rounds):
    used = []
    for _ in range(rounds):
        used.append(choice.threads)
        choice.record(seconds[used[-1]])
    return used


@pytest.mark.parametrize(("seconds", "best"), [({1: 4e-4, 4: 7e-4}, 1), ({1: 2e-3, 4: 7e-4}, 4)])
def test_the_quicker_way_is_kept_and_the_other_seldom_tried(seconds, best):
    assert threads_used(ThreadChoice(4), seconds, 1000).count(best) > 985


def test_long_steps_are_never_tried_on_one_thread():
    assert set(threads_used(ThreadChoice(4), {4: 0.5}, 100)) == {4}


def test_threads_come_back_when_steps_grow_costly():
    choice = ThreadChoice(4)
    assert threads_used(choice, {1: 4e-4, 4: 7e-4}, 30)[-1] == 1
    assert threads_used(choice, {1: 0.04, 4: 0.01}, 30)[-1] == 4
