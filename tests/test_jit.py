import os
import subprocess
import sys

CALLEE = "from senone.jit import helper\n@helper\ndef answer():\n    return {}\n"
CALLER = (
    "from senone.callee import answer\nfrom senone.jit import kernel\n"
    "@kernel\ndef ask():\n    return answer()\n"
)
PROGRAM = (
    "import sys, senone\nsenone.__path__.append(sys.argv[1])\nfrom senone.caller import ask\n"
    "print(ask(), sum(ask.stats.cache_hits.values()), 'scipy.linalg' in sys.modules)"
)


def test_a_cached_kernel_loads_lightly_and_is_recompiled_when_a_callee_changes(tmp_path):
    def run():
        command = [sys.executable, "-B", "-c", PROGRAM, tmp_path]
        environment = os.environ | {"NUMBA_CACHE_DIR": str(tmp_path / "cache")}
        return subprocess.check_output(command, text=True, env=environment).split()

    (tmp_path / "caller.py").write_text(CALLER)
    (tmp_path / "callee.py").write_text(CALLEE.format(1))
    assert run()[:2] == ["1", "0"]
    assert run() == ["1", "1", "False"]
    (tmp_path / "callee.py").write_text(CALLEE.format(2))
    assert run()[:2] == ["2", "0"]
