"""The commands and the script of docs/tutorial.md, as they stand there."""

import re
import shutil
import subprocess
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]


@pytest.mark.usefixtures("_built_binary")
def test_the_tutorial_goes_from_logs_to_a_table(tmp_path: Path) -> None:
    text = (ROOT / "docs/tutorial.md").read_text()
    [script] = re.findall(r"```python\n(.*?)```", text, re.DOTALL)
    assert len(script.splitlines()) < 40
    shutil.copytree(ROOT / "python/examples", tmp_path / "python/examples")
    make_logs, run = re.findall(r"```sh\n(.*?)```", text, re.DOTALL)
    subprocess.run(["bash", "-ec", make_logs], cwd=tmp_path, check=True)
    (tmp_path / "target/tutorial/table.py").write_text(script)
    subprocess.run(["bash", "-ec", run], cwd=tmp_path, check=True)

    lines = (tmp_path / "target/tutorial/table.tex").read_text().splitlines()
    header, *rows = (line.removesuffix(r" \\").split(" & ") for line in lines if " & " in line)
    names, speedups, _, _, accuracies, false_accepts = zip(*rows, strict=True)
    assert header[1:3] == ["speedup", r"95\% interval"]
    assert names == ("bigrams", "default", "oracle")
    assert 1.1 < float(speedups[0]) < float(speedups[1])
    assert 0.25 <= float(accuracies[0]) < float(accuracies[1]) <= float(accuracies[2])
    assert false_accepts == ("0", "0", "0")
