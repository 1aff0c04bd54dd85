"""Real Dask processes, on loopback."""

import os
import signal
import time

import psutil
import pytest
from distributed import Client, LocalCluster, Security
from hypothesis import given
from hypothesis import strategies as st

from hpcmm.cluster.dispatch import HERE, Costs, Runner, plan, runners_of_rank
from hpcmm.cluster.placement import Place, share_of_cores
from hpcmm.errors import InputError
from hpcmm.pool import limit_threads
from hpcmm.run.resources import resources

CALLS = [(number,) for number in range(12)]


def scaled(pause=0.02):
    def call(factor, number):
        time.sleep(pause)
        return factor * number, os.getpid()

    return call


def listeners():
    family = [psutil.Process(), *psutil.Process().children(recursive=True)]
    return {c.laddr for process in family for c in process.net_connections() if c.status == "LISTEN"}


@pytest.fixture(scope="module")
def own():
    before = listeners()
    with resources(workers=2) as resource:
        resource.pool.opened = listeners() - before
        yield resource.pool


def test_results_come_in_order_from_both_workers(own):
    values, processes = zip(*own.map(scaled(), 3, CALLS), strict=True)
    assert values == tuple(range(0, 36, 3))
    assert len(set(processes) - {os.getpid()}) == 2


def test_the_shared_object_travels_once(own):
    shared = []

    def count(seen, _):
        seen.append(None)
        return len(seen)

    assert max(max(own.map(count, shared, CALLS[:2])) for _ in range(5)) >= 5
    assert shared == []


def test_a_worker_that_forgot_the_shared_object_gets_it_again(own):
    assert [value for value, _ in own.map(scaled(0), 5, CALLS[:2])] == [0, 5]
    own.client.run(lambda: __import__("hpcmm.cluster.remote").cluster.remote._kept.clear())
    assert [value for value, _ in own.map(scaled(0), 5, CALLS[:2])] == [0, 5]


def test_an_error_in_the_work_keeps_its_type(own):
    def refuse(shared, number):
        raise InputError("no such thing")

    with pytest.raises(InputError, match="no such thing"):
        list(own.map(refuse, None, CALLS))


def test_small_work_stays_here(own):
    with limit_threads(1):
        assert own.blocks(1e-3) == 1
        assert own.blocks(10) == min(2, len(os.sched_getaffinity(0)))


def test_only_the_three_tls_ports_listen(own):
    addresses = [own.client.scheduler.address, *own.client.nthreads()]
    assert sorted(addresses) == sorted(f"tls://{ip}:{port}" for ip, port in own.opened)
    assert {ip for ip, _ in own.opened} == {"127.0.0.1"}


@pytest.mark.parametrize("kind", ["no TLS", "another key", "another key, trusting the server"])
def test_a_client_without_the_key_is_refused(own, kind):
    address, security = own.client.scheduler.address, Security.temporary()
    if kind == "no TLS":
        address, security = address.replace("tls", "tcp"), None
    elif kind != "another key":
        security.tls_ca_file = own.client.security.tls_ca_file
    with pytest.raises((OSError, RuntimeError)):
        Client(address, security=security, timeout=0.5, set_as_default=False)
    assert len(own.client.nthreads()) == 2


def test_killed_workers_lose_no_result():
    caller = os.getpid()

    def die_at_five(factor, number):
        if number == 5 and os.getpid() != caller:
            os.kill(os.getpid(), signal.SIGKILL)
        return factor * number

    with resources(workers=2) as resource:
        assert list(resource.pool.map(die_at_five, 2, CALLS)) == list(range(0, 24, 2))


def test_the_users_cluster_by_file_or_client_even_as_it_shrinks(tmp_path):
    options = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0", "threads_per_worker": 1}
    with LocalCluster(n_workers=1, **options) as cluster, Client(cluster, set_as_default=False) as client:
        client.write_scheduler_file(tmp_path / "scheduler.json")
        (worker,) = client.run(os.getpid).values()
        with resources(scheduler_file=tmp_path / "scheduler.json") as resource:
            assert {process for _, process in resource.pool.map(scaled(), 1, CALLS)} == {os.getpid(), worker}
        with resources(client=client) as resource:
            results = resource.pool.map(scaled(0.1), 1, CALLS)
            assert next(results)[0] == 0
            os.kill(worker, signal.SIGKILL)
            assert [value for value, _ in results] == list(range(1, 12))
        assert client.status == "running"


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"scheduler_file": "absent.json"}, "does not exist"),
        ({"workers": 1, "scheduler_file": __file__}, "Choose one pool"),
        ({"workers": 10**6}, "Give 0 to"),
    ],
)
def test_bad_options_are_refused(options, message):
    with pytest.raises(InputError, match=message), resources(**options):
        pass


@given(workers=st.integers(1, 40), ranks=st.integers(1, 12), seconds=st.floats(1e-5, 100))
def test_every_worker_is_dealt_and_the_plan_is_the_quickest(workers, ranks, seconds):
    dealt = [runners_of_rank({f"w{i}": 1 for i in range(workers)}, rank, ranks) for rank in range(ranks)]
    assert sum(runner.speed for runners in dealt for runner in runners) == pytest.approx(workers)
    blocks, predicted = plan(seconds, Runner(HERE, 1), dealt[0], Costs(2e-3, 5e-4))
    # Worked out here: the best use of the first k workers, each of which has an equal share of a core.
    speeds = [1 + k * dealt[0][0].speed for k in range(len(dealt[0]) + 1)]
    best = min(seconds / speed + (k > 0) * 2e-3 + k * 5e-4 for k, speed in enumerate(speeds))
    assert predicted == pytest.approx(best)
    assert (blocks == 1) == (best == seconds)
    assert blocks == 1 or seconds / blocks > 5e-4


def test_ranks_on_one_machine_share_its_cores():
    eight, four = frozenset(range(8)), frozenset(range(4))
    places = [Place("a", eight), Place("a", eight), Place("b", eight), Place("c", four), Place("c", eight - four)]
    assert [share_of_cores(place, places) for place in places] == [4, 4, 8, 4, 4]
    assert share_of_cores(places[0], [places[0]] * 20) == 1
