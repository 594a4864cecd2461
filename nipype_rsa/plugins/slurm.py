"""Running on a SLURM cluster."""

import hashlib
import itertools
import math
import os
import re
import shlex
import shutil
import subprocess
import sys
import time
import traceback
import uuid
from collections import Counter
from pathlib import Path
from typing import Any, NamedTuple

from nipype import logging
from nipype.pipeline.plugins import slurm
from nipype.utils.filemanip import savepkl

from nipype_rsa.core.errors import InputError
from nipype_rsa.plugins.base import Mended, failed, outcome_file

_ENDED = {
    "BOOT_FAIL",
    "CANCELLED",
    "COMPLETED",
    "DEADLINE",
    "FAILED",
    "NODE_FAIL",
    "OUT_OF_MEMORY",
    "PREEMPTED",
    "TIMEOUT",
}
_JOB_LINE = re.compile(r"^(\d+) (\S+)$", re.MULTILINE)
_GONE = "no longer in the queue"
# How long squeue may keep failing before the jobs count as lost.
_PATIENCE_SECONDS = 900


class _Job(NamedTuple):
    """``cluster`` is "" unless ``--clusters`` sent it to one. Each cluster numbers its own jobs."""

    id: str
    cluster: str
    node_file: Path


class SLURMPlugin(Mended, slurm.SLURMPlugin):
    """Each node's memory and threads reach ``sbatch``, and a job that ends without its own result is a failure.

    ``plugin_args``: ``sbatch_args``, ``template`` (the script's first lines), ``max_jobs`` (200 queued at once) and
    ``poll_seconds`` (5 between calls of ``squeue``, one for all jobs).
    """

    def __init__(self, plugin_args: dict[str, Any] | None = None) -> None:
        if not shutil.which("sbatch"):
            raise InputError("sbatch was not found: the SLURM plugin must run where jobs can be submitted")
        super().__init__(plugin_args={"max_jobs": 200, "poll_seconds": 5} | (plugin_args or {}))
        self._jobs: dict[int, _Job] = {}
        self._task_ids = itertools.count(1)
        self._refusals: dict[int, str] = {}
        self._ended: dict[int, tuple[str, float]] = {}
        self._activity = ""
        self._next_look: dict[int, float] = {}
        self._last_poll = self._last_answer = time.monotonic()

    def stop_work(self) -> None:
        for cluster in self._clusters():
            _call("scancel", *(job.id for job in self._jobs.values() if job.cluster == cluster), cluster=cluster)
        self._jobs = {}

    def activity(self) -> str:
        return self._activity

    def _submit_job(self, node: Any, updatehash: bool = False) -> int:
        try:
            node_file, script = self._write_job(node, updatehash)
        except OSError:
            return self._refused(traceback.format_exc())
        answer = _call("sbatch", "--parsable", *self._arguments(node, node_file), str(script))
        if answer.returncode:
            return self._refused(f"SLURM refused the job: {' '.join(answer.stderr.split())}")
        job_id, _, cluster = answer.stdout.split()[-1].partition(";")
        taskid = next(self._task_ids)
        self._jobs[taskid] = _Job(job_id, cluster, node_file)
        logging.getLogger("nipype.workflow").info("%s is SLURM job %s", node.fullname, job_id)
        return taskid

    def _result_of(self, taskid: int) -> dict[str, Any] | None:
        if taskid in self._refusals:
            return failed(self._refusals[taskid])
        if (now := time.monotonic()) < self._next_look.get(taskid, 0):
            return None
        # Shared file systems are as easy to overload as the scheduler.
        self._next_look[taskid] = now + max(0.2, len(self._jobs) / 50)
        job_id, _, node_file = self._jobs[taskid]
        if (outcome := outcome_file(node_file)).exists():
            return {"result": None, "traceback": [text] if (text := outcome.read_text()) else None}
        self._poll(now)
        # The outcome may take a while to show on this machine.
        state, since = self._ended.get(taskid, ("", now))
        if not state or now - since < float(self._config["execution"]["job_finished_timeout"]):
            return None
        log = node_file.with_suffix(".log")
        last_lines = " ".join(log.read_text(errors="replace").split())[-400:] if log.exists() else ""
        return failed(f"SLURM job {job_id} ended without a result: {state}. {last_lines}".strip())

    def _clear_task(self, taskid: int) -> None:
        self._jobs.pop(taskid, None)

    def _write_job(self, node: Any, updatehash: bool) -> tuple[Path, Path]:
        folder = Path(node.output_dir()).parent / "batch"
        folder.mkdir(parents=True, exist_ok=True)
        node_file = folder / f"{node.name}-{uuid.uuid4().hex[:12]}.pklz"
        savepkl(str(node_file), (node, updatehash))
        command = shlex.join([sys.executable, "-m", "nipype_rsa.plugins.job", str(node_file)])
        threads = f"export OMP_NUM_THREADS={node.n_procs} OPENBLAS_NUM_THREADS={node.n_procs}"
        node_file.with_suffix(".sh").write_text(f"{self._template.rstrip()}\n{threads}\nexec {command}\n")
        return node_file, node_file.with_suffix(".sh")

    def _arguments(self, node: Any, node_file: Path) -> list[str]:
        own = shlex.split(node.plugin_args.get("sbatch_args", ""))
        given = own if node.plugin_args.get("overwrite") else [*shlex.split(self._sbatch_args or ""), *own]
        # Named for the node's folder and run one at a time, so that a job left by a killed run cannot race this one.
        name = f"{node.name}.{hashlib.sha256(os.fsencode(node.output_dir())).hexdigest()[:8]}"
        sized = any(argument.startswith("--mem") for argument in given + self._template.split())
        memory = [] if sized else [f"--mem={math.ceil(1024 * node.mem_gb)}M"]
        log = str(node_file.with_suffix(".log")).replace("%", "%%")
        return [
            f"--job-name={name}",
            "--dependency=singleton",
            f"--cpus-per-task={node.n_procs}",
            *memory,
            f"--output={log}",
            *given,
        ]

    def _refused(self, message: str) -> int:
        taskid = next(self._task_ids)
        self._refusals[taskid] = message
        return taskid

    def _clusters(self) -> set[str]:
        return {job.cluster for job in self._jobs.values()}

    def _poll(self, now: float) -> None:
        if now - self._last_poll < self.plugin_args["poll_seconds"]:
            return
        query = "squeue", "--noheader", "--all", "--states=all", f"--user={os.getuid()}", "--format=%A %T"
        answers = {cluster: _call(*query, cluster=cluster) for cluster in self._clusters()}
        self._last_poll = time.monotonic()
        if not any(answer.returncode for answer in answers.values()):
            self._last_answer = now
        elif now - self._last_answer < _PATIENCE_SECONDS:
            return
        listed = {cluster: dict(_JOB_LINE.findall(answer.stdout)) for cluster, answer in answers.items()}
        tally = Counter(listed[job.cluster].get(job.id, "ending").lower() for job in self._jobs.values())
        self._activity = "SLURM jobs: " + ", ".join(f"{n} {state}" for state, n in sorted(tally.items()))
        for taskid, job in self._jobs.items():
            if (state := listed[job.cluster].get(job.id, _GONE)) in _ENDED or state == _GONE:
                self._ended.setdefault(taskid, (f"{state} {answers[job.cluster].stderr}".strip(), now))
            else:
                self._ended.pop(taskid, None)


def _call(program: str, *arguments: str, cluster: str = "") -> "subprocess.CompletedProcess[str]":
    """Run one of SLURM's commands, without the user's standing filters, which would hide our jobs from it."""
    environment = {name: value for name, value in os.environ.items() if not name.startswith(("SQUEUE_", "SCANCEL_"))}
    command = [program, *([f"--clusters={cluster}"] if cluster else []), *arguments]
    return subprocess.run(command, capture_output=True, text=True, check=False, start_new_session=True, env=environment)
