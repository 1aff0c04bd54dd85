"""Gradients, best fits and profiles against pyPESTO with Fides on AMICI, in CPU seconds on one core.

AMICI and PySB ask for different versions of SymPy, so this needs an environment of its own; see the manual.
"""

import argparse
import logging
import tempfile
import time
from contextlib import suppress

import numpy as np
import pypesto.optimize
import pypesto.petab
import pypesto.profile
from amici.sim.sundials import SensitivityMethod
from scipy.stats import gmean
from threadpoolctl import threadpool_limits

import hpcmm
from benchmarks.published import BEST, NEAR, add_arguments, yaml_of
from hpcmm.cluster import Exchange
from hpcmm.optimization.climber import Climber
from hpcmm.optimization.search import GlobalSearch
from hpcmm.pool import LocalPool, limit_threads
from hpcmm.posterior.derivatives import linearise
from hpcmm.sampler.target import log_posterior

RTOLS, ACCURACY, POINTS = (1e-3, 1e-4, 1e-5, 1e-6, 1e-7, 1e-8), 1e-4, 24
SEEDS = 3
DECADE = np.log(10)


class Enough(BaseException):
    """Not an Exception, which pyPESTO would take for a failed start."""


def cpu_seconds(work):
    began = time.process_time()
    result = work()
    return time.process_time() - began, result


def peer_of(file, folder):
    peer = pypesto.petab.PetabImporter.from_yaml(str(file), output_folder=folder).create_problem(verbose=False)
    peer.objective.amici_solver.set_sensitivity_method(SensitivityMethod.forward)
    return peer


def set_rtol(peer, rtol, atol):
    peer.objective.amici_solver.set_relative_tolerance(rtol)
    peer.objective.amici_solver.set_absolute_tolerance(atol)


def gradients(problem, peer):
    """Each side's seconds at its quickest accurate tolerance; and how far their tight gradients differ."""
    order = [problem.names.index(peer.x_names[index]) for index in peer.x_free_indices]
    nominal = problem.priors.from_natural(np.array([problem.nominal[name] for name in problem.names]))
    shifts = np.random.default_rng(0).normal(0, 0.003, (4 * POINTS, len(order)))
    points = np.clip(nominal + shifts, *problem.priors.bounds)
    # Some models grow without limit even so near their fit.
    points = points[np.isfinite(log_posterior(problem.with_precision(rtol=1e-8).target(), points))][:POINTS]

    def theirs(count):
        found = [peer.objective(point[order] / DECADE, sensi_orders=(1, 2))[0] for point in points[:count]]
        return -np.array(found)[:, np.argsort(order)] / DECADE

    def error(found):
        return (np.linalg.norm(found[:4] - exact, axis=1) / np.linalg.norm(exact, axis=1)).max()

    set_rtol(peer, 1e-10, 1e-14)
    exact = theirs(4)
    sets = [dict(zip(problem.names, np.exp(point), strict=True)) for point in points[:4]]
    agreement = error(np.array([list(hpcmm.gradient(problem, one).values()) for one in sets]) * np.exp(points[:4]))
    peers = []
    for atol in (1e-6, 1e-9, 1e-12):
        for rtol in RTOLS:
            set_rtol(peer, rtol, atol)
            seconds, found = cpu_seconds(lambda: theirs(4))
            if error(found) <= ACCURACY:
                peers.append(seconds / 4)
                break
    for rtol in RTOLS:
        target = problem.with_precision(rtol=rtol).target()
        if error(linearise(target, points).gradient) <= ACCURACY:
            break
    batch, alone = (
        min(cpu_seconds(lambda some=some: linearise(target, some).fisher)[0] for _ in range(3)) / len(some)
        for some in (points, points[:1])
    )
    return batch, alone, min(peers), agreement


def our_first_hit(problem, goal, seed):
    exact, problem = problem.target(), problem.loosened(1e-4)
    began = time.process_time()
    search = GlobalSearch(Climber(problem.target, LocalPool(), Exchange(), str), exact, seed)
    while True:
        search.advance()
        points = np.vstack([search.leader.points, search.ends.points[search.levels(0, 1)]])
        if (log_posterior(exact, points) - problem.priors.log_density(points)).max() > goal:
            return time.process_time() - began


def their_first_hit(peer, goal, limit, seed):
    """Seconds, which are at least `limit` if there was none."""
    set_rtol(peer, 1e-6, 1e-12)
    kind, began = type(peer.objective), time.process_time()
    usual = kind.call_unprocessed

    def watched(*arguments, **options):
        result = usual(*arguments, **options)
        if -result["fval"] > goal or time.process_time() - began > limit:
            raise Enough
        return result

    kind.call_unprocessed = watched
    np.random.seed(seed)
    with suppress(Enough):
        pypesto.optimize.minimize(peer, fides(), n_starts=10_000, progress_bar=False)
    kind.call_unprocessed = usual
    return time.process_time() - began


def fides():
    return pypesto.optimize.FidesOptimizer(verbose=logging.CRITICAL)


def profiles(problem, peer):
    """Prints each side's 95% intervals. pyPESTO starts from our best fit."""
    ours_seconds, ours = cpu_seconds(lambda: hpcmm.profile(problem, progress=False))
    set_rtol(peer, 1e-8, 1e-12)
    names = [peer.x_names[index] for index in peer.x_free_indices]
    best = np.clip(np.log10([ours.best_fit.parameters[name] for name in names]), peer.lb + 1e-9, peer.ub - 1e-9)
    peer.set_x_guesses([peer.get_full_vector(best)])
    result = pypesto.optimize.minimize(peer, fides(), n_starts=1, progress_bar=False)
    seconds, _ = cpu_seconds(lambda: pypesto.profile.parameter_profile(peer, result, fides(), progress_bar=False))
    print(f"\nProfiles: {ours_seconds:.1f} s with the search, against {seconds:.0f} s without.")
    print("| parameter | hpcmm | pyPESTO |\n|---|---|---|")
    for index, name in zip(peer.x_free_indices, names, strict=True):
        path, one = result.profile_result.list[0][index], ours.parameters[name]
        ends = pypesto.profile.calculate_approximate_ci(path.x_path[index], path.ratio_path, np.exp(-ours.threshold))
        own = " to ".join("open" if end is None else f"{end:.4g}" for end in (one.lower, one.upper))
        print(f"| {name} | {own} | {10 ** ends[0]:.4g} to {10 ** ends[1]:.4g} |", flush=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    add_arguments(parser, list(BEST)[:8])
    parser.add_argument("--limit", type=float, default=120, help="seconds for pyPESTO's search")
    parser.add_argument("--models", default=tempfile.gettempdir(), help="where AMICI keeps what it compiles")
    given, ratios = parser.parse_args(), []
    logging.disable(logging.CRITICAL)
    print("| problem | gradients differ | ms: in a batch | alone | AMICI | ratio | first hit, s | pyPESTO | ratio |")
    print("|---" * 9 + "|")
    for name in given.names:
        file = yaml_of(given.folder, name)
        problem, peer = hpcmm.load(file), peer_of(file, f"{given.models}/amici/{name}")
        batch, alone, theirs, agreement = gradients(problem, peer)
        soon = gmean([our_first_hit(problem, BEST[name] - NEAR, seed) for seed in range(SEEDS)])
        waits = [their_first_hit(peer, BEST[name] - NEAR, given.limit, seed) for seed in range(SEEDS)]
        late = gmean(waits)
        ratios.append((theirs / batch, late / soon))
        over = "over " * (max(waits) > given.limit)
        print(
            f"| {name} | {agreement:.0e} | {1e3 * batch:.2f} | {1e3 * alone:.1f} | {1e3 * theirs:.1f} "
            f"| {ratios[-1][0]:.0f}x | {soon:.2f} | {over}{late:.1f} | {over}{ratios[-1][1]:.0f}x |",
            flush=True,
        )
        if name == "Boehm":
            profiles(problem, peer)
    print("Geometric means: {:.0f}x and {:.0f}x".format(*gmean(ratios)))


if __name__ == "__main__":
    with limit_threads(1), threadpool_limits(1):
        main()
