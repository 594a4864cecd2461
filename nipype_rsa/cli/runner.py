"""Running workflows for the command line: the plugin, the log and the locks."""

import fcntl
import logging
import os
import sys
import time
import zlib
from argparse import Namespace
from collections.abc import Iterable, Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager, suppress
from pathlib import Path
from typing import Any

from nipype import Workflow

from nipype_rsa import plugins
from nipype_rsa.cli.progress import Progress
from nipype_rsa.core.errors import InputError, first_few
from nipype_rsa.core.numeric.workers import available_cpus
from nipype_rsa.io.files import reading
from nipype_rsa.plugins.base import Failure
from nipype_rsa.workflows.nodes import those_set


class Runner:
    def __init__(self, arguments: Namespace, command: str) -> None:
        self.command, self.output_dir = command, arguments.output_dir.absolute()
        self.work_dir = (arguments.work_dir or arguments.output_dir / ".work").absolute()
        self.log = logging.getLogger("nipype")
        from_file = _plugin_file(arguments.use_plugin)
        self.plugin_name = arguments.plugin or from_file.get("plugin", "MultiProc")
        given = {
            "n_procs": arguments.nprocs,
            "memory_gb": arguments.mem_mb and arguments.mem_mb / 1024,
            "sbatch_args": arguments.sbatch_args,
        }
        self._plugin_args = (from_file.get("plugin_args") or {}) | those_set(**given)
        if arguments.sbatch_args and self.plugin_name != "SLURM":
            raise InputError("--sbatch-args needs --plugin SLURM")
        if not hasattr(plugins, f"{self.plugin_name}Plugin"):
            raise InputError(
                f"{arguments.use_plugin}: its plugin must be MultiProc, SLURM or Linear; it is {self.plugin_name}"
            )

    @property
    def n_cores(self) -> int:
        """1 for a cluster too, where the queue decides."""
        return self._plugin_args.get("n_procs", available_cpus()) if self.plugin_name == "MultiProc" else 1

    @contextmanager
    def session(self, names: Sequence[str]) -> Iterator[None]:
        """Send Nipype's log to a file, and keep other calls off these participants' work."""
        with ExitStack() as stack:
            for folder in (self.output_dir / "logs", self.work_dir):
                folder.mkdir(parents=True, exist_ok=True)
            self._lock(stack.enter_context((self.work_dir / "lock").open("a")), names)
            handler = logging.FileHandler(
                self.output_dir / "logs" / f"{time.strftime('%Y%m%dT%H%M%S')}-{os.getpid()}.log", encoding="utf-8"
            )
            handler.setFormatter(logging.Formatter("%(asctime)s %(levelname)s %(message)s"))
            stack.callback(_restore, self.log, self.log.handlers, logging.raiseExceptions)
            self.log.handlers, logging.raiseExceptions = [handler], False
            self.log.warning(self.command)
            yield

    def run(self, workflow: Workflow, label: str, local: bool = False) -> list[Failure]:
        """Run to the end, on this machine if ``local``, and return what failed."""
        workflow.base_dir = str(self.work_dir)
        name = "Linear" if local and self.plugin_name == "SLURM" else self.plugin_name
        with closing(Progress(workflow, label)) as progress:
            callbacks = {"status_callback": progress.note_status, "wait_callback": progress.note_waiting}
            plugin = getattr(plugins, f"{name}Plugin")(self._plugin_args | callbacks)
            try:
                workflow.run(plugin)
            except RuntimeError:
                if not plugin.failures:
                    raise
        self.say(f"{first_few(names, 1)}: {message}" for message, names in progress.messages.items())
        return plugin.failures

    def say(self, lines: Iterable[str]) -> None:
        """To the terminal and the log."""
        if text := "\n".join(lines):
            print(text, flush=True)
            self.log.warning(text)

    def _lock(self, file: Any, names: Sequence[str]) -> None:
        """One byte of one file for each name, as a study may have more participants than a process may open files."""
        for place, name in sorted((zlib.crc32(name.encode()) >> 1, name) for name in names):
            try:
                fcntl.lockf(file, fcntl.LOCK_EX | fcntl.LOCK_NB, 1, place)
            except (BlockingIOError, PermissionError):
                print(f"Waiting for another call that is working on {name}.", file=sys.stderr)
                fcntl.lockf(file, fcntl.LOCK_EX, 1, place)
            except OSError:
                # Some cluster file systems have no locks.
                return


def _restore(log: logging.Logger, handlers: list[logging.Handler], raise_exceptions: bool) -> None:
    with suppress(OSError):
        log.handlers[0].close()
    log.handlers, logging.raiseExceptions = handlers, raise_exceptions


def _plugin_file(path: Path | None) -> dict[str, Any]:
    if path is None:
        return {}
    import yaml

    with reading(path):
        return dict(yaml.safe_load(path.read_bytes()))
