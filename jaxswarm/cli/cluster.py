"""Several processes that fill one study.

Trials need no collectives, so a process needs only its place, which a scheduler or the flags give. Processes that name
a coordinator meet there on `jax.distributed`, and then part: while connected, JAX would abort all as soon as one died.
"""

import ipaddress
import multiprocessing
import os
import re
import socket
from pathlib import Path
from typing import NamedTuple

import jax

from jaxswarm.core.checks import whole_number

_TOKEN = ".unreported"
_SCHEDULERS = (  # The variables for a task's number, the count of tasks, and its number on its own machine.
    ("OMPI_COMM_WORLD_RANK", "OMPI_COMM_WORLD_SIZE", "OMPI_COMM_WORLD_LOCAL_RANK"),
    ("SLURM_PROCID", "SLURM_NTASKS", "SLURM_LOCALID"),
)


class Launch(NamedTuple):
    """The flags that say how processes find each other."""

    detect: bool = False
    coordinator: str | None = None
    processes: int | None = None
    process_id: int | None = None


class Share(NamedTuple):
    number: int = 0
    of: int = 1


def join(launch: Launch, out: Path | None) -> Share:
    """Return this process's share, once all have reached any coordinator. Call it before anything touches a device."""
    if launch == Launch():
        return Share()
    if not launch.detect and None in launch:
        raise ValueError("Give all of --coordinator, --processes and --process-id, or --distributed under SLURM.")
    if out is None:
        raise ValueError("Several processes need --out DIR, a folder that all of them can write to.")
    _keep_to_gpus(None)
    share = _share(_scheduled(launch) if launch.detect else launch)
    listening = None if launch.coordinator is None else _listening_address(launch.coordinator, share)
    out.mkdir(parents=True, exist_ok=True)
    if share.number == 0:
        (out / _TOKEN).touch()
    if launch.coordinator is not None:
        _meet_in_child(launch.coordinator, listening, share)
    return share


def claim_report(out: Path) -> bool:
    """True for only one process of a launch, however many of them find the study complete."""
    try:
        (out / _TOKEN).unlink()
    except FileNotFoundError:
        return False
    return True


def _scheduled(launch: Launch) -> Launch:
    """Fill in what the flags leave open from the scheduler, and keep this task to its own GPU."""
    job = next((names for names in _SCHEDULERS if all(name in os.environ for name in names)), None)
    # A batch script has SLURM's variables too, but only the tasks of a step, which srun starts, run side by side.
    if job is None or (job[0] == "SLURM_PROCID" and "SLURM_STEP_NODELIST" not in os.environ):
        if None not in launch:
            return launch
        raise ValueError(
            "--distributed found no SLURM or Open MPI job. Start it with srun or mpirun, "
            "or give --coordinator, --processes and --process-id."
        )
    number, count, local = (os.environ[name] for name in job)
    _keep_to_gpus(local)
    return launch._replace(
        processes=int(count) if launch.processes is None else launch.processes,
        process_id=int(number) if launch.process_id is None else launch.process_id,
    )


def _keep_to_gpus(numbers: str | None) -> None:
    if numbers := os.environ.get("JAX_LOCAL_DEVICE_IDS") or numbers:
        jax.config.update("jax_cuda_visible_devices", numbers)
        jax.config.update("jax_rocm_visible_devices", numbers)


def _share(launch: Launch) -> Share:
    count = whole_number("--processes", launch.processes)
    return Share(whole_number("--process-id", launch.process_id, 0, count - 1), count)


def _listening_address(coordinator: str, share: Share) -> str:
    """Where process 0 listens. Left to itself, JAX would take every interface."""
    _host_and_port(coordinator)
    address = os.environ.get("JAX_COORDINATOR_BIND_ADDRESS", coordinator)
    if share.number == 0:
        _check_free(*_host_and_port(address))
    return address


def _host_and_port(address: str) -> tuple[str, int]:
    parts = re.fullmatch(r"(\S+):(\d+)", address)
    if not parts or not 0 < int(parts[2]) < 2**16:
        raise ValueError(f"--coordinator must be HOST:PORT, such as node1:7000, but it is {address!r}.")
    return parts[1].strip("[]"), int(parts[2])


def _check_free(host: str, port: int) -> None:
    """JAX crashes on an address that it cannot take."""
    try:
        family, *_, address = socket.getaddrinfo(host, port, type=socket.SOCK_STREAM)[0]
        if ipaddress.ip_address(address[0]).is_unspecified:
            raise ValueError(f"{host} stands for every interface. Give --coordinator one address of this machine.")
        socket.create_server(address, family=family).close()
    except OSError as error:
        reason = str(error.strerror).partition(" (")[0]
        message = f"Process 0 cannot listen on port {port} of {host} ({reason}). Give --coordinator another."
        raise ValueError(message) from None


def _meet_in_child(coordinator: str, listening: str | None, share: Share) -> None:
    """A process that has once joined `jax.distributed` expects the others' devices, even after it has left."""
    child = multiprocessing.get_context("spawn").Process(target=_meet, args=(coordinator, listening, share))
    child.start()
    try:
        child.join()
    finally:
        child.kill()
    if child.exitcode:
        raise ConnectionError(f"The {share.of} processes did not all meet at {coordinator}.")


def _meet(coordinator: str, listening: str | None, share: Share) -> None:
    jax.config.update("jax_enable_preemption_service", False)  # It would swallow SIGTERM, and so `scancel`.
    jax.distributed.initialize(
        coordinator,
        share.of,
        share.number,
        cluster_detection_method="deactivate",
        coordinator_bind_address=listening,
    )
    jax.distributed.shutdown()
