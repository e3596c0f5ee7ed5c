#!/usr/bin/env python3
"""Builds the HIP programs in this folder and runs them under `wavejit exec`. Run install.sh first.

A program checks its own results with expect.h. Comments in it say how to build and run it:

  // FLAGS: FLAG...         Build with these flags after -O2 -g. With several such lines, all runs are
                            made on each build.
  // ALSO: FILE FLAG...     Build the source once more, as FILE in the folder where the program runs.
  // RUN: FLAG... -- ARG... Run it with these flags of `exec` and these arguments; both are optional.

The lines after a RUN say what it must do. Without them it must exit with 0, with nothing found and
nothing on standard error.

  // FINDS: KIND [@MARK]    One finding, made on the line that ends in the comment `// @MARK`. There must
                            be no others.
  // STATUS: N              The exit status, or minus the signal. The default is 1 if there is a FINDS.
  // STDOUT: TEXT           Standard output contains this.
  // STDERR: TEXT           Standard error contains this.

In any of them {gpu} stands for the GPU that the programs are built for and run on.
"""

import argparse
import json
import os
import re
import shlex
import subprocess
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

HERE = Path(__file__).resolve().parent
DIRECTIVE = re.compile(r"// ([A-Z]+):(.*)")
MARK = re.compile(r"\S.*// (@[\w-]+)$")
# Only to end a run that hangs.
PATIENCE_S = 300


@dataclass
class Finding:
    kind: str
    line: int | None


@dataclass
class Run:
    flags: list[str]
    arguments: list[str]
    findings: list[Finding] = field(default_factory=list)
    status: int | None = None
    stdout: list[str] = field(default_factory=list)
    stderr: list[str] = field(default_factory=list)


@dataclass
class Program:
    source: Path
    gpu: str
    builds: list[list[str]] = field(default_factory=list)
    companions: dict[str, list[str]] = field(default_factory=dict)
    runs: list[Run] = field(default_factory=list)


def read_program(source: Path, gpu: str) -> Program:
    lines = list(enumerate(source.read_text().splitlines(), start=1))
    marks = {match[1]: number for number, line in lines if (match := MARK.search(line))}

    program = Program(source, gpu)
    for number, line in lines:
        if match := DIRECTIVE.match(line):
            try:
                add_directive(program, match[1], match[2].strip().replace("{gpu}", gpu), marks)
            except ValueError as error:
                sys.exit(f"{source}:{number}: {error}")

    if not program.runs:
        sys.exit(f"{source} has no RUN")
    return program


def add_directive(program: Program, name: str, text: str, marks: dict[str, int]) -> None:
    if name == "FLAGS":
        program.builds.append(shlex.split(text))
    elif name == "ALSO":
        file, *flags = shlex.split(text)
        program.companions[file] = flags
    elif name == "RUN":
        words = shlex.split(text)
        split = words.index("--") if "--" in words else len(words)
        gpu = [] if "--gpu" in words[:split] else ["--gpu", program.gpu]
        program.runs.append(Run(flags=gpu + words[:split], arguments=words[split + 1 :]))
    elif not program.runs:
        raise ValueError(f"{name} cannot come before the first RUN")
    elif name == "FINDS":
        kind, _, mark = text.partition(" ")
        if mark and mark not in marks:
            raise ValueError(f"no line ends in `// {mark}`")
        program.runs[-1].findings.append(Finding(kind, marks.get(mark)))
    elif name == "STATUS":
        program.runs[-1].status = int(text)
    elif name == "STDOUT":
        program.runs[-1].stdout.append(text)
    elif name == "STDERR":
        program.runs[-1].stderr.append(text)
    else:
        raise ValueError(f"{name} is no directive")


def compare_findings(expected: list[Finding], reported: list[dict[str, Any]]) -> list[str]:
    left = [Finding(f["kind"], f.get("location", {}).get("origin", {}).get("line")) for f in reported]

    problems = []
    # Those with a line choose first, since the others fit any finding of their kind.
    for wanted in sorted(expected, key=lambda finding: finding.line is None):
        fitting = [found for found in left if found.kind == wanted.kind and wanted.line in (None, found.line)]
        if fitting:
            left.remove(fitting[0])
        else:
            problems.append(f"missing {wanted}")
    return problems + [f"unexpected {found}" for found in left]


def problems_of(run: Run, wavejit: Path, folder: Path) -> list[str]:
    """Makes the run, and says what it did wrong."""
    report = folder / "report.json"
    report.unlink(missing_ok=True)
    command = [str(wavejit), "exec", *run.flags, "--report", str(report), "--", "./program", *run.arguments]
    try:
        result = subprocess.run(
            command, cwd=folder, capture_output=True, text=True, errors="replace", timeout=PATIENCE_S
        )
    except subprocess.TimeoutExpired:
        return [f"still running after {PATIENCE_S} s"]

    if report.exists() and report.stat().st_size > 0:
        problems = compare_findings(run.findings, json.loads(report.read_text())["findings"])
    else:
        problems = ["no report"]

    status = int(bool(run.findings)) if run.status is None else run.status
    if result.returncode != status:
        problems.append(f"status {result.returncode}, not {status}")
    problems += [f"no `{text}` on standard output" for text in run.stdout if text not in result.stdout]
    problems += [f"no `{text}` on standard error" for text in run.stderr if text not in result.stderr]
    if result.stderr and status == 0 and not run.stderr:
        problems.append("output on standard error")

    if problems:
        problems += (result.stdout + result.stderr).splitlines()
    return problems


@dataclass
class Outcome:
    name: str
    problems: list[str]


def build_and_run(program: Program, flags: list[str], wavejit: Path) -> list[Outcome]:
    name = shlex.join([program.source.name, *flags])
    compiler = [str(HERE / "hipcc"), f"--gpu={program.gpu}", "-O2", "-g"]
    with tempfile.TemporaryDirectory() as folder:
        for file, more in {"program": [], **program.companions}.items():
            command = [*compiler, *flags, *more, str(program.source), "-o", file]
            built = subprocess.run(command, cwd=folder, capture_output=True, text=True)
            if built.returncode != 0:
                return [Outcome(name, [f"{file} was not built", *built.stderr.splitlines()])]

        outcomes = []
        for run in program.runs:
            words = shlex.join([*run.flags, *run.arguments])
            outcomes.append(Outcome(f"{name} [{words}]", problems_of(run, wavejit, Path(folder))))
        return outcomes


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("sources", nargs="*", type=Path, metavar="FILE", help="default: all")
    parser.add_argument("--wavejit", type=Path, default=HERE / "../../target/debug/wavejit")
    parser.add_argument("--gpu", default="gfx1201")
    parser.add_argument("--jobs", type=int, default=os.cpu_count())
    args = parser.parse_args()

    sources = args.sources or sorted(HERE.glob("*.hip"))
    for file in [args.wavejit, *sources]:
        if not file.is_file():
            parser.error(f"there is no {file}")
    programs = [read_program(source.resolve(), args.gpu) for source in sources]

    passed = failed = 0
    with ThreadPoolExecutor(args.jobs) as pool:
        jobs = [
            pool.submit(build_and_run, program, flags, args.wavejit.resolve())
            for program in programs
            for flags in program.builds or [[]]
        ]
        for job in jobs:
            for outcome in job.result():
                verdict = "FAIL" if outcome.problems else "ok  "
                print(f"{verdict} {outcome.name}", *outcome.problems, sep="\n       ", flush=True)
                failed += bool(outcome.problems)
                passed += not outcome.problems

    print(f"{passed} passed, {failed} failed")
    return int(failed > 0)


if __name__ == "__main__":
    sys.exit(main())
