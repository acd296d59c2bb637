"""Usage, exit statuses, status, batch, and the help, manual and completion."""

import json
import os
import re
import signal
import subprocess
from pathlib import Path

import numpy as np
import pytest
from cli.files import BF16, assert_same_tensors, listing, load, normal, save
from support.build import BUILD, GPUJOBCTL, ROOT
from support.daemon import Daemon

from daemon import faults

CTL = ROOT / "client" / "ctl"
COMMANDS = ["submit convert", "submit fill", "submit reduce", "submit atomic", "buffer create"]
COMMANDS += ["compare", "status", "batch"]


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("", "no command"),
        ("sum", "unknown command sum"),
        ("submit sort", "convert, fill, reduce or atomic"),
        ("status --colour", "unknown option --colour"),
        ("status --to f16", "status does not take --to"),
        ("status --timeout soon", "seconds"),
        ("submit convert --to", "needs a value"),
        ("submit convert --to f17 -", "f17"),
        ("submit convert --to f16 --to f32 -", "twice"),
        ("submit convert --to f16", "needs its INPUT"),
        ("submit convert --to f16 a b", "too many: b"),
        ("submit convert -", "needs --to"),
        ("submit convert --to f16 --seed 1 -", "--round stochastic"),
        ("submit convert --to f16 - -o out.npz", "not written"),
        ("submit convert --to f16 --type f32 in.npy", "has its own"),
        ("submit convert --to f16 --column 1 in.npy", "applies to text"),
        ("submit convert --to f16 in.bin", "need --type"),
        ("submit reduce --op add -", "add"),
        ("submit reduce --op std --merge --axis 0 -", "does not take --axis"),
        ("submit reduce --op sum a b", "too many: b"),
        ("submit reduce --op dot a", "needs two inputs"),
        ("submit reduce --op dot - -", "only one input"),
        ("submit reduce --op sum --require-finite -", "--op stats"),
        ("submit fill --type u8 --value 1 --count -1", "whole number"),
        ("buffer create a --type u8", "--count"),
        ("buffer create a --type u8 --count 1 --mode 9", "octal"),
    ],
)
def test_usage(refusal, line, cause):
    np.save("in.npy", [1.0])
    Path("in.bin").touch()
    assert cause in refusal(line, 2)


def test_bad_files(refusal):
    assert "absent.npy: No such file" in refusal("submit reduce --op sum absent.npy")
    Path("in.bin").write_bytes(bytes(7))
    assert "not a multiple of 4" in refusal("submit reduce --op sum --type f32 in.bin")
    np.savez("in.npz", [1])
    assert "zip archive" in refusal("submit reduce --op sum in.npz")


def test_no_daemon(refusal):
    assert "gpujobd" in refusal("submit reduce --op sum --endpoint absent -", 3, input="1")


def test_a_command_that_lacks_its_first_word(refusal):
    assert "did you mean submit reduce?" in refusal("reduce --op sum x.txt", 2)
    assert "did you mean buffer list?" in refusal("list", 2)


def test_a_stopped_daemon_times_out():
    with Daemon() as daemon:
        daemon.process.send_signal(signal.SIGSTOP)
        try:
            daemon.ctl("status", "--timeout", "0.1", status=5)
        finally:
            daemon.process.send_signal(signal.SIGCONT)


@pytest.mark.usefixtures("run")
@pytest.mark.parametrize(
    ("seed", "options", "status", "cause"),
    [
        (faults.REJECTED_LAUNCH, [], 4, "at stage launch"),
        (faults.STICKY_MIDWAY, [], 4, "at stage execute"),
        (faults.taking(1500), ["--timeout", 0.2], 5, ""),
    ],
)
def test_a_fault_amid_many_pieces_leaves_nothing(seed, options, status, cause):
    np.save("in.npy", np.ones(3_000_000, np.float32))
    command = f"submit convert --to f16 --round stochastic --seed {seed} in.npy -o out.npy"
    with Daemon(program=faults.TEST_DAEMON) as daemon:
        assert cause in daemon.ctl(*command.split(), *options, status=status).stderr
    assert listing() == ["in.npy"]


@pytest.mark.usefixtures("run")
def test_a_batch_goes_on_after_tiny_tensors_time_out():
    tensors = {f"t{i}": normal(4, seed=i) for i in range(100)}
    save("in.safetensors", tensors)
    line = "convert --to bf16 in.safetensors -o {}.safetensors {}\n"
    with Daemon() as daemon:
        pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
        command = [GPUJOBCTL, "batch", "--keep-going"]
        with subprocess.Popen(command, env=daemon.environment, text=True, **pipes) as batch:

            def message_after(name, options=""):
                print(line.format(name, options), end="", file=batch.stdin, flush=True)
                return batch.stderr.readline()

            assert "converted 100" in message_after("first")
            daemon.process.send_signal(signal.SIGSTOP)
            try:
                assert "line 2" in message_after("lost", "--timeout 0.3")
            finally:
                daemon.process.send_signal(signal.SIGCONT)
            assert "converted 100" in message_after("last")
            assert "1 line failed" in batch.communicate()[1]
        assert batch.returncode == 5
    assert listing() == ["first.safetensors", "in.safetensors", "last.safetensors"]
    assert_same_tensors(load("last.safetensors"), {k: v.astype(BF16) for k, v in tensors.items()})


def test_status(run, named, backend):
    named("shown", "--type f32 --count 256")
    run("submit reduce --op mean -", input="", status=1)
    report = json.loads(run("status --json").stdout)
    assert report["backend"] == backend and report["errors"]["empty"] >= 1
    table = run("status").stdout
    assert re.search(rf"backend +{backend}\n", table)
    assert re.search(r"\nshown +f32 +\[256\] +1 KiB", table)

    lines = run("status --prometheus").stdout.splitlines()
    declared = [line.split()[2] for line in lines if line.startswith("# TYPE")]
    samples = dict(line.rsplit(" ", 1) for line in lines if not line.startswith("#"))
    assert len(set(declared)) == len(declared)
    assert declared == [line.split()[2] for line in lines if re.match(r"# HELP \w+ \w", line)]
    device = f'device="{report["device"]["uuid"]}"'
    for sample, value in samples.items():
        assert device in sample
        match = re.fullmatch(r'(\w+)(\{\w+="[^"]*"(,\w+="[^"]*")*\})?', sample)
        assert match[1] in declared and float(value) >= 0
    empty = samples[f'gpujob_errors_total{{{device},error="empty"}}']
    assert int(empty) == report["errors"]["empty"]
    assert f'gpujob_latency_seconds{{{device},quantile="0.99"}}' in samples


def test_batch(run, words):
    Path("jobs").write_bytes(
        b"\xef\xbb\xbf# makes a file, then reads it\r\n"
        b"fill --type i8 --value 2 --count 3 -o 'a b$HOME.npy'\r\n\r\n"
        b'submit reduce --op sum "a b$HOME.npy"  # six\r\n'
        b"gpujobctl submit reduce --op max a\\ b$HOME.npy"
    )
    assert words("batch jobs") == ["6", "2"]


def test_batch_uses_one_connection(run):
    lines = "status --json\n" + "fill --type u8 --value 1\n" * 200 + "status --json\n"
    first, last = re.findall(r'"accepted_total": (\d+)', run("batch", input=lines).stdout)
    assert first == last


def test_batch_failures(run):
    fill = "fill --type u8 --value"
    lines = f"{fill} 1\n{fill} 300\nreduce --op sum -\n{fill} 2\n"
    done = run("batch", input=lines, status=1)
    assert done.stdout == "1\n" and "line 2: --value 300 does not fit" in done.stderr
    done = run("batch --keep-going", input=lines, status=1)
    assert done.stdout == "1\n2\n" and "line 3: standard input is already in use" in done.stderr


def test_a_batch_line_is_not_continued(refusal):
    assert "one line" in refusal("batch", 2, input="fill --type u8 --value 1 -o \\\n x.npy\n")
    assert not list(Path().iterdir())


def complete(line):
    script = (
        'source "$0"; COMP_WORDS=("$@"); COMP_CWORD=$(($# - 1)); _gpujobctl; echo "${COMPREPLY[*]}"'
    )
    command = ["bash", "-c", script, CTL / "gpujobctl.bash", "gpujobctl", *line.split(" ")]
    return subprocess.check_output(
        command, text=True, env={**os.environ, "PATH": f"{BUILD}/bin:/usr/bin:/bin"}
    ).split()


def test_completion():
    assert complete("submit c") == ["convert"]
    assert complete("submit convert --to b") == ["bf16", "bool"]
    assert complete("submit atomic --op a") == ["add", "and"]
    assert complete("submit reduce --op arg") == ["argmin", "argmax"]
    assert complete("submit atomic --index-type i1") == ["i16"]
    assert complete("buffer create a --type f3") == ["f32"]
    assert complete("submit fill --round s") == ["stochastic"]
    assert complete("submit reduce --delimiter ") == ["tab", "space"]
    assert complete("submit reduce --req") == ["--require-finite"]


def test_every_option_is_documented(run):
    options = {
        f"--{name}" for name in re.findall(r'RULE\("([a-z-]+)"', (CTL / "options.c").read_text())
    }
    helps = [run(f"{command} --help").stdout for command in COMMANDS]
    assert all("Example" in text for text in helps)
    pages = (CTL / "gpujobctl.1.scd", ROOT / "docs" / "gpujobctl.md")
    for text in ("".join(helps), *(page.read_text() for page in pages)):
        assert options - set(re.findall(r"--[a-z-]+", text)) == set()
