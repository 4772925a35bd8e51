"""Retraining many zones at once, in processes here or on a Dask cluster."""

import multiprocessing
import os
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor, as_completed
from concurrent.futures.process import BrokenProcessPool
from contextlib import contextmanager
from pathlib import Path

from edge_agent.config import load_config
from edge_agent.core.errors import ConfigError, UserError
from training.retraining.building_round import retrain_building
from training.retraining.round import Given, Made, Round, Runner, Status, SystemTarget, Target, retrain

WORKER_BYTES = 3 << 30  # what one fit may need
CLUSTER_TIMEOUT_S = 30

Result = tuple[str, Status, str]


def find_targets(configs: Sequence[Path], zones: Sequence[str]) -> tuple[list[Target], list[Result]]:
    """The zones to retrain, and the failures of configs that cannot be read."""
    targets: list[Target] = []
    failures: list[Result] = []
    for path in {path.resolve(): path for path in configs}.values():
        try:
            site = load_config(path)
        except ConfigError as error:
            failures.append((str(path), Status.FAILED, str(error)))
        else:
            targets += [Target(site, zone) for zone in site.zones]
    if not failures and (unknown := set(zones) - {target.zone for target in targets}):
        known = ", ".join(sorted({repr(target.zone) for target in targets}))
        raise ConfigError(f"{configs[0]}: there is no zone {min(unknown)!r}; give --zone with one of {known}")
    owners: dict[Path, list[Target]] = {}
    for target in targets:
        if target.bundle:
            owners.setdefault(target.bundle.parent.resolve() / target.bundle.name, []).append(target)
    shared = {id(target) for sharing in owners.values() if len(sharing) > 1 for target in sharing}
    targets = [target for target in targets if not zones or target.zone in zones]
    for target in targets:
        if id(target) in shared:
            why = f"another zone also serves {target.bundle}; give each zone a bundle path of its own"
            failures.append((target.label, Status.FAILED, why))
    return [target for target in targets if id(target) not in shared], failures


def systems_of(targets: Sequence[Target]) -> list[SystemTarget]:
    """Those of these zones, each once."""
    systems = {(id(each.site), each.site.system_of(each.zone).name): each for each in targets}
    return [SystemTarget(each.site, each.site.system_of(each.zone)) for each in systems.values()]


def retrain_all(
    systems: Sequence[SystemTarget],
    zones: Sequence[Target],
    round: Round,
    scheduler: str | None,
    workers: int | None,
) -> Iterator[Result]:
    """Each result as it comes. Histories are read and links switched here, wherever the training runs.

    Building models go first, so that the bundles learn the loads that they will be served.
    """
    with _cluster(scheduler) if scheduler else _this_machine() as (run, slots):
        threads = ThreadPoolExecutor(workers or slots)
        try:
            for targets in (systems, zones):
                rounds = [threads.submit(_alone, target, round, run) for target in targets]
                yield from (done.result() for done in as_completed(rounds))
        finally:
            threads.shutdown(wait=False, cancel_futures=True)


def _alone(target: Target | SystemTarget, round: Round, run: Runner) -> Result:
    try:
        if isinstance(target, SystemTarget):
            return target.label, *retrain_building(target, round, run)
        return target.label, *retrain(target, round, run)
    except UserError as error:
        return target.label, Status.FAILED, str(error)
    except BrokenProcessPool:
        return target.label, Status.FAILED, "its training process was killed; if for memory, lower --workers"
    except Exception as error:  # whatever befalls one zone, the others go on
        return target.label, Status.FAILED, f"{type(error).__name__}: {error}"


@contextmanager
def _this_machine() -> Iterator[tuple[Runner, int]]:
    def run(work: Callable[[Given], Made], job: Given) -> Made:
        # A pool each: a killed process breaks its whole pool, and a fresh one starts with no memory held.
        with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as process:
            return process.submit(work, job).result()

    memory = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")
    yield run, max(1, min(len(os.sched_getaffinity(0)), memory // WORKER_BYTES))


@contextmanager
def _cluster(address: str) -> Iterator[tuple[Runner, int]]:
    from distributed import Client

    try:
        client = Client(address, timeout=CLUSTER_TIMEOUT_S, set_as_default=False)  # type: ignore[no-untyped-call]
    except (OSError, ValueError):
        raise UserError(
            f"no Dask scheduler answers at {address}; check the address, which looks like tcp://HOST:8786"
        ) from None

    def run(work: Callable[[Given], Made], job: Given) -> Made:
        made: Made = client.submit(work, job, pure=False).result()
        return made

    with client:
        try:
            client.wait_for_workers(1, timeout=CLUSTER_TIMEOUT_S)
        except TimeoutError:
            raise UserError(f"the cluster at {address} has no workers; run `dask worker {address}`") from None
        yield run, sum(client.nthreads().values())  # type: ignore[no-untyped-call]
