"""Ops on the workers of real engines. Each job is a script, as users write them."""

import os
import subprocess
import sys
import textwrap
from pathlib import Path

import pytest

SCALE = Path(__file__).parents[2] / "benchmarks/ops/scale.cc"
HEAD = """
import os, shutil, sys
import numpy as np

def load_and_burn():
    '''Builds the op, and leaves the workers no source, cache or compiler.'''
    import customop
    ops = customop.load("scale", "scale.cc", ["-O0"])
    os.remove("scale.cc")
    shutil.rmtree(os.environ["CUSTOMOP_CACHE_DIR"])
    os.environ["CXX"] = "/absent"
    return ops

def copies_loaded():
    with open("/proc/self/maps") as maps:
        return len({line.split()[4] for line in maps if "memfd:customop" in line})
"""


@pytest.fixture
def job(tmp_path):
    def run(script, launcher=(), **variables):
        (tmp_path / "scale.cc").write_bytes(SCALE.read_bytes())
        (tmp_path / "job.py").write_text(HEAD + textwrap.dedent(script))
        done = subprocess.run(
            [sys.executable, *launcher, "job.py"],
            cwd=tmp_path,
            env={**os.environ, "CUSTOMOP_CACHE_DIR": str(tmp_path / "cache"), **variables},
            capture_output=True,
            text=True,
            timeout=300,
        )
        assert done.returncode == 0, done.stderr
        return done.stdout

    return run


def test_a_spawn_pool_runs_ops_and_reports_why_it_cannot(job):
    said = job("""
        import multiprocessing

        def become_another_machine():
            from customop.ops import pickling
            pickling.PLATFORM = "linux riscv64"

        if __name__ == "__main__":
            op = load_and_burn().scale.with_shapes(lambda x, a: x)
            spawn = multiprocessing.get_context("spawn")
            with spawn.Pool(1) as pool:
                results = pool.starmap(op, [(np.ones(1), a) for a in range(50)], chunksize=1)
                print(np.sum(results), pool.apply(copies_loaded))
            with spawn.Pool(1, become_another_machine) as pool:
                try:
                    pool.apply(op, (np.ones(1), 2))
                except ImportError as error:
                    print(error)
    """)
    assert said.startswith("1225.0 1\nscale(): it came in a pickle, and ")
    assert said.endswith("and this is linux riscv64\n")


def test_a_thousand_dask_tasks_load_the_library_once_in_each_worker(job):
    said = job("""
        if __name__ == "__main__":
            import dask.array, dask.base, distributed

            ops = load_and_burn()
            assert dask.base.tokenize(ops.scale, ensure_deterministic=True)
            cluster = distributed.LocalCluster(
                n_workers=2, threads_per_worker=2, host="127.0.0.1", dashboard_address=None,
                scheduler_kwargs={"dashboard_address": "127.0.0.1:0"},
                worker_dashboard_address="127.0.0.1:0", local_directory=".",
            )
            with cluster, distributed.Client(cluster) as client:
                tasks = [client.submit(ops.scale, np.ones(1), a) for a in range(1000)]
                blocks = dask.array.ones(8, chunks=2).map_blocks(lambda x: ops.scale(x, 3))
                print(np.sum(client.gather(tasks)), blocks.sum().compute())
                print(*client.run(copies_loaded).values())
    """)
    assert said == "499500.0 24.0\n1 1\n"


def test_a_forked_data_loader_and_copies_of_a_model_run_ops(job):
    said = job("""
        import copy, io, torch

        class Triple(torch.nn.Module):
            def __init__(self, ops):
                super().__init__()
                self.ops, self.op = ops, ops.scale

            def forward(self, x):
                return self.op(self.ops.scale(x, 1.5), 2)

        model = Triple(load_and_burn())
        rows = torch.arange(4.0).reshape(4, 1)
        model(rows)
        loader = torch.utils.data.DataLoader(
            rows, num_workers=2, multiprocessing_context="fork", timeout=200,
            collate_fn=lambda batch: model(batch[0]),
        )
        print(torch.cat(list(loader)).tolist())

        torch.save(model, file := io.BytesIO())
        saved = torch.load(io.BytesIO(file.getvalue()), weights_only=False)
        for twin in (copy.deepcopy(model), saved):
            x = torch.ones(1, requires_grad=True)
            twin(x).backward()
            print(x.grad.item())
    """)
    assert said == "[0.0, 3.0, 6.0, 9.0]\n3.0\n3.0\n"


def test_two_ranks_on_a_cold_cache_compile_once_and_train_together(job, tmp_path):
    compiler = tmp_path / "compiler"
    compiler.write_text(f'#!/bin/sh\necho "$@" >> {tmp_path}/log\nexec c++ "$@"\n')
    compiler.chmod(0o755)
    rendezvous = ["--rdzv-backend=c10d", "--rdzv-endpoint=127.0.0.1:0", "--local-addr=127.0.0.1"]
    script = """
        import customop, torch, torch.distributed as dist

        dist.init_process_group("gloo")
        rank = dist.get_rank()
        sent = [customop.load("scale", "scale.cc", ["-O0"]).scale]
        x = torch.ones(1, requires_grad=True)
        sent[0](x, rank + 1).backward()
        dist.broadcast_object_list(sent)
        sent[0](x, 10).backward()
        dist.all_reduce(x.grad)
        os.write(1, f"{x.grad.item()}\\n".encode())
        dist.destroy_process_group()
    """
    launcher = ["-m", "torch.distributed.run", "--nproc-per-node=2", *rendezvous]
    said = job(script, launcher, CXX=str(compiler), GLOO_SOCKET_IFNAME="lo")
    assert said == "23.0\n23.0\n"
    commands = (tmp_path / "log").read_text().splitlines()
    assert sum("scale.cc" in command for command in commands) == 1
