"""Runs the cases of a plan, each beside the best of its peers."""

import collections

from . import interfaces, peers
from .case import Arenas, Case
from .many_processes import Processes
from .plan import ON_DEVICE, row_n_floor, worth_compiling
from .report import Figure

INLINE_BYTES = 32 << 10


def compile_peers(bench, plan):
    """Maps a work and a size to the seconds of compiled PyTorch, where that may be the best."""
    cases = [
        (work, size)
        for work, size, routes in plan
        if worth_compiling(work, size) and ("Python", "device") in routes
    ]
    times = bench.compiled.seconds([(peers.compiled, *case) for case in cases])
    return dict(zip(cases, times, strict=True))


def sides(interface, memory, processes):
    """The functions that time a case and its peers."""
    usual = peers.on_gpu if memory in ON_DEVICE else peers.on_cpu
    return {
        "Python": (interfaces.from_python, usual),
        "list": (interfaces.from_python, usual),
        "C": (interfaces.from_c, usual),
        "functions": (interfaces.from_functions, usual),
        "chain": (interfaces.in_a_chain, peers.chain_on_gpu),
        "processes": (processes.as_clients, processes.under_mps),
        "gpujobctl": (interfaces.from_gpujobctl, peers.as_a_script),
    }[interface]


def figure(case, interface, memory, seconds, peer_times):
    floor = row_n_floor(case.work, interface, memory)
    first, name = next(iter(peer_times.values())), min(peer_times, key=peer_times.get)
    if memory == "plain" and interface != "functions" and case.bytes <= INLINE_BYTES:
        memory = "inline"
    what = str(case.work), interface, memory, case.bytes
    return Figure(*what, seconds, peer_times[name], name, first if floor else 0.0, floor)


def figures(bench, plan, compiled):
    sizes = [(size, memory) for _, size, routes in plan for _, memory in routes]
    on_host = max((size for size, memory in sizes if memory not in ON_DEVICE), default=0)
    known = collections.defaultdict(dict)
    with Arenas(bench.client, max(sizes)[0], on_host) as arenas, Processes() as processes:
        for work, size, routes in plan:
            with bench.carrying_on():
                case = Case(bench, arenas, work, size)
                yield from measure(case, routes, processes, known[work, size], compiled)


def measure(case, routes, processes, known, compiled):
    """`known` has the peers that an earlier stage has timed. The others come after all of ours."""
    timers = {route: sides(*route, processes) for route in routes}
    times = {route: ours(case, route[1]) for route, (ours, _) in timers.items()}
    for route, (_, theirs) in timers.items():
        if theirs not in known:
            known[theirs] = theirs(case)
        if theirs is peers.on_gpu and (case.work, case.size) in compiled:
            known[theirs]["PyTorch compiled"] = compiled[case.work, case.size]
        yield figure(case, *route, times[route], known[theirs])
