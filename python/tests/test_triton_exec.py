"""`wavejit exec` on Python programs: what it turns on, and what it reports."""

import json
import os
import shutil
import subprocess
import sys
import sysconfig
from pathlib import Path

SUITES = Path(__file__).with_name("triton_suites")
COMMAND = shutil.which("wavejit", path=sysconfig.get_path("scripts")) or "wavejit"


def run(*command: str | Path, **variables: str) -> subprocess.CompletedProcess[str]:
    return subprocess.run(command, env={**os.environ, **variables}, capture_output=True, text=True)


def test_a_suite_with_bugs_under_check(tmp_path: Path) -> None:
    report = tmp_path / "report.json"
    pytest = [sys.executable, "-m", "pytest", "-q", "-p", "no:cacheprovider", SUITES / "checked.py"]
    result = run(COMMAND, "exec", "--check", "--report", report, "--", *pytest)

    assert result.returncode == 1
    assert "1 failed, 15 passed" in result.stdout, result.stdout + result.stderr
    assert "::test_bug_forgets_a_mask" in result.stdout
    assert "triton/runtime/jit.py" not in result.stdout
    assert "KernelFinding" in result.stdout and "tl.store(out, tl.program_id(0))" in result.stdout

    findings = json.loads(report.read_text())["findings"]
    assert [(each["test"].partition("::")[2], each["kind"], each["buffer"]) for each in findings] == [
        ("test_bug_reads_past_what_was_written", "uninitialized_read", "source"),
        ("test_bug_reads_a_copy_of_nothing", "uninitialized_read", "source"),
        ("test_bug_races", "data_race", "out"),
        ("test_bug_forgets_a_mask", "out_of_bounds", "target"),
    ]
    assert findings[0]["offset"] == 40 * 4
    assert findings[3]["location"]["origin"]["file"] == str(SUITES / "checked.py")


def test_a_fault_shows_its_line_after_the_checkout_has_moved(tmp_path: Path) -> None:
    (tmp_path / "here").mkdir()
    shutil.copy(SUITES / "checked.py", tmp_path / "here")

    def report_in(folder: Path) -> str:
        pytest = [sys.executable, "-m", "pytest", "-q", "-k", "forgets_a_mask", folder / "checked.py"]
        output = run(COMMAND, "exec", "--", *pytest, TRITON_CACHE_DIR=str(tmp_path / "cache")).stdout
        return "\n".join(line for line in output.splitlines() if line.startswith("E "))

    before = report_in(tmp_path / "here")
    after = report_in((tmp_path / "here").rename(tmp_path / "there"))
    assert "tl.store(" in before
    assert after == before.replace("/here/", "/there/")


def test_a_finding_can_fail_its_test() -> None:
    pytest = [sys.executable, "-m", "pytest", "-q", "-p", "no:cacheprovider", SUITES / "checked.py"]
    strict = ["-W", "error::wavejit_triton.KernelFinding", "-k", "races or after_a_fault"]
    result = run(COMMAND, "exec", "--check", "--", *pytest, *strict)
    assert "1 failed, 1 passed" in result.stdout and "::test_bug_races" in result.stdout


def test_nothing_is_imported_early_and_the_users_own_setup_runs(tmp_path: Path) -> None:
    (tmp_path / "sitecustomize.py").write_text("MARK = 'mine'")
    script = (
        "import sys, sitecustomize; print(sitecustomize.MARK, {'torch', 'wavejit_triton'} & {*sys.modules})"
    )
    result = run(COMMAND, "exec", "--", sys.executable, "-c", script, PYTHONPATH=str(tmp_path))
    assert (result.stdout, result.stderr) == ("mine set()\n", "")


def test_triton_may_come_first_and_sees_the_chosen_gpu() -> None:
    script = "from triton.runtime import driver\n"
    script += "target = driver.active.get_current_target(); print(target.arch, target.warp_size)"
    result = run(COMMAND, "exec", "--gpu", "gfx942:xnack-", "--", sys.executable, "-c", script)
    assert (result.stdout, result.stderr) == ("gfx942 64\n", "")


def test_importing_the_package_changes_nothing() -> None:
    script = "import wavejit_triton, torch; print(torch.version.hip, torch._C._len_torch_function_stack())"
    assert run(sys.executable, "-c", script).stdout == "None 0\n"
