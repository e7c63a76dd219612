"""Several processes that fill one study.

They meet on `jax.distributed`, which tells each its place and its GPU, and then part. Trials need no collectives, and
while connected, JAX would abort every process as soon as one of them died.
"""

import os
import re
import socket
from pathlib import Path
from typing import Any, NamedTuple

import jax
from jax._src.distributed import global_state  # `jax.process_index` would tie the devices to the connection.

from jaxswarm.core.pytree import whole_number

_LOOPBACK = re.compile(r"(localhost|127\.[\d.]+|\[::1\]):\d+")
_TOKEN = ".unreported"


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
    """Wait for all processes to start, and return this one's share. Call it before anything touches a device."""
    if launch == Launch():
        return Share()
    arguments = _arguments(launch)
    if out is None:
        raise ValueError("Several processes need --out DIR, a folder that all of them can write to.")
    if launch.coordinator and launch.process_id == 0:
        _check_free(launch.coordinator)
    out.mkdir(parents=True, exist_ok=True)
    (out / _TOKEN).touch()
    jax.config.update("jax_enable_preemption_service", False)  # It would swallow SIGTERM, and so `scancel`.
    try:
        jax.distributed.initialize(**arguments)
    except ValueError as error:
        raise ValueError(
            f"--distributed found no SLURM or Open MPI job ({error}) Start it with srun or mpirun, "
            "or give --coordinator, --processes and --process-id."
        ) from None
    share = Share(global_state.process_id, global_state.num_processes)
    jax.distributed.shutdown()
    global_state.process_id, global_state.num_processes = Share()
    return share


def claim_report(out: Path) -> bool:
    """True for only one process of a launch, however many of them find the study complete."""
    try:
        (out / _TOKEN).unlink()
    except FileNotFoundError:
        return False
    return True


def _check_free(coordinator: str) -> None:
    """JAX crashes on a port that is taken. It would listen on loopback too, so that is the place to try."""
    host, _, port = coordinator.rpartition(":")
    try:
        socket.create_server((host if host.startswith("127.") else "127.0.0.1", int(port))).close()
    except OSError as error:
        reason = os.strerror(error.errno or 0)
        raise ValueError(f"Process 0 cannot listen on port {port} ({reason}). Give --coordinator another.") from None


def _arguments(launch: Launch) -> dict[str, Any]:
    detect, coordinator, processes, process_id = launch
    if not detect and None in launch:
        raise ValueError("Give all of --coordinator, --processes and --process-id, or --distributed under SLURM.")
    if processes is not None:
        whole_number("--processes", processes)
    if process_id is not None:
        whole_number("--process-id", process_id, 0, (processes or 2**31) - 1)
    arguments = {"coordinator_address": coordinator, "num_processes": processes, "process_id": process_id}
    if coordinator is not None:
        address = re.fullmatch(r"\S+:(\d+)", coordinator)
        if not address or not 0 < int(address[1]) < 2**16:
            raise ValueError(f"--coordinator must be HOST:PORT, such as node1:7000, but it is {coordinator!r}.")
        # JAX listens on every interface, which processes on one machine have no need of.
        if _LOOPBACK.fullmatch(coordinator) and "JAX_COORDINATOR_BIND_ADDRESS" not in os.environ:
            arguments["coordinator_bind_address"] = coordinator
    return arguments | {"cluster_detection_method": None if detect else "deactivate"}
