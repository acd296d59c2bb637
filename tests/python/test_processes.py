"""Forked and spawned workers, and the end of a process."""

import pytest
from support.build import python_environment


@pytest.mark.parametrize("method", ["fork", "spawn"])
def test_a_pool_fills_a_named_array(run_python, named, method):
    totals = named(4, "i64")
    output = run_python(f"""
        import multiprocessing, gpujob

        def work(totals, n):
            gpujob.atomic(totals, "add", [n % 4], n)
            return gpujob.reduce(gpujob.to_device([n, 1]), "sum")

        if __name__ == "__main__":
            totals = gpujob.open_named({totals.name!r})
            with multiprocessing.get_context({method!r}).Pool(2) as pool:
                print(sum(pool.starmap(work, [(totals, n) for n in range(40)])))
                try:
                    pool.apply(gpujob.convert, ([-1], "u8"))
                except gpujob.DoesNotFitError as error:
                    print(error.offenders.first_value)
            print(gpujob.reduce(totals, "sum"))
    """)
    assert output.split() == ["820", "-1", "780"]
    assert totals.read().tolist() == [180, 190, 200, 210]


def test_a_forked_child_leaves_the_parents_jobs_and_arrays_alone(run_python, named):
    totals = named(1, "i64")
    output = run_python(f"""
        import os, sys, gpujob

        client = gpujob.Client()
        totals, private = client.open_named({totals.name!r}), client.to_device([5])
        sent = client.submit.atomic(totals, "add", [0], 1)
        queued = client.batch().atomic(totals, "add", [0], 10)
        if os.fork() == 0:
            print(*("fork" in str(future.exception()) for future in (sent, queued)))
            print(client.submit.reduce(private, "sum").exception() is not None)
            client.atomic(totals, "add", [0], 100)
            sys.exit()
        print(os.wait()[1], sent.exception(), queued.exception(), private.read())
    """)
    assert output == "True True\nTrue\n0 None None [5]\n"
    assert totals.read() == [111]


def test_jobs_that_nobody_waits_for_run_before_the_process_ends(run_python, named):
    totals = named(1, "i64")
    run_python(f"""
        import gpujob
        totals, batch = gpujob.open_named({totals.name!r}), gpujob.batch()
        for _ in range(1000):
            batch.atomic(totals, "add", [0], 1)
    """)
    assert totals.read() == [1000]


def test_a_client_never_loads_cuda_for_jobs(run_python, named):
    output = run_python(f"""
        import gpujob
        print(gpujob.reduce(gpujob.open_named({named(3, "f32").name!r}), "sum"))
        print("libcuda" in open("/proc/self/maps").read())
    """)
    assert output.split() == ["0.0", "False"]


POOLS = {
    "process": "for n in names: (p := context.Process(target=work, args=[n])).start(); p.join()",
    "pool": "with context.Pool(2) as pool: pool.map(work, names)",
    "executor": "with ProcessPoolExecutor(2, context) as pool: list(pool.map(work, names))",
}


@pytest.mark.parametrize("method", ["fork", "forkserver", "spawn"])
@pytest.mark.parametrize(
    ("pool", "futures"),
    [("process", "kept"), ("executor", "kept"), ("pool", "dropped"), ("pool", "kept")],
)
def test_a_worker_loses_no_job_that_it_did_not_wait_for(run_python, named, method, pool, futures):
    """Leaving a Pool's block kills its workers."""
    if method == "fork" and "libasan" in python_environment().get("LD_PRELOAD", ""):
        pytest.skip("ZeroMQ's thread, which is connecting, may hold the sanitizer's allocator")
    total = named(1, "i64")
    run_python(f"""
        import multiprocessing, gpujob
        from concurrent.futures import ProcessPoolExecutor

        client, kept = gpujob.Client(), []

        def work(name):
            total, batch = client.open_named(name), client.batch()
            dropped = []
            for _ in range(100):
                {futures}.append(client.submit.atomic(total, "add", [0], 1))
                {futures}.append(batch.atomic(total, "add", [0], 1))

        if __name__ == "__main__":
            context, names = multiprocessing.get_context({method!r}), [{total.name!r}] * 2
            {POOLS[pool]}
    """)
    assert total.read() == [400]


def test_a_pool_loses_nothing_of_a_kept_batch_and_still_batches_in_a_block(run_python, named):
    total = named(1, "i64")
    output = run_python(f"""
        import multiprocessing, gpujob

        kept = []

        def work(name):
            total = gpujob.open_named(name)
            with gpujob.batch() as batch:
                batch.atomic(total, "add", [0], 1)
                with gpujob.Client() as other:
                    unsent = other.open_named(name).read()[0] % 100 == 0
            kept.append(batch)
            for _ in range(99):
                batch.atomic(total, "add", [0], 1)
            return unsent

        with multiprocessing.get_context("fork").Pool(1) as pool:
            print(all(pool.map(work, [{total.name!r}] * 8)))
    """)
    assert (output, total.read()) == ("True\n", [800])
