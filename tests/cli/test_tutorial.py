import os
import re
import subprocess
import sys
from pathlib import Path

from helpers import ROOT, own_ray, shared


def test_the_tutorial_runs_as_written(model, tmp_path):
    script = "\n".join(re.findall(r"(?s)```sh\n(.*?)```", (ROOT / "docs/tutorial.md").read_text()))
    places = {"RAW": str(shared("data/raw")), "MODEL": str(model)}
    places["PATH"] = os.pathsep.join([str(Path(sys.executable).parent), os.environ["PATH"]])
    done = subprocess.run(["bash", "-ec", script], cwd=tmp_path, env=own_ray() | places, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    for line in ("Precision 1.000", "Album: ! (album)", "the model ran on 23 entities", " 0 removed"):
        assert line in done.stdout
    assert not re.search("Warning|WARNING|INFO", done.stderr)
    first, added = ((tmp_path / f"month/{name}.nt").read_text() for name in ("january", "february"))
    assert ('"pinball machine"' in first, "Dahlak" in added, "resource/" in added) == (False, True, False)
