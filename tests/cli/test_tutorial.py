import os
import re
import subprocess
import sys
from pathlib import Path

from helpers import ROOT, own_ray


def test_the_tutorial_runs_as_written(model, tmp_path):
    script = "\n".join(re.findall(r"(?s)```sh\n(.*?)```", (ROOT / "docs/tutorial.md").read_text()))
    places = {"RAW": str(ROOT / "examples/dumps"), "MODEL": str(model)}
    places["PATH"] = os.pathsep.join([str(Path(sys.executable).parent), os.environ["PATH"]])
    done = subprocess.run(["bash", "-ec", script], cwd=tmp_path, env=own_ray() | places, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    for line in ("Precision 1.000", "Album: Quarry Songs", "the model ran on 3 entities", " 0 removed"):
        assert line in done.stdout
    assert not re.search("Warning|WARNING|INFO", done.stderr)
    first, added = ((tmp_path / f"month/{name}.nt").read_text() for name in ("january", "february"))
    assert ('"pinball machine"' in first, "Skarn_Island" in added, "Orvelde" in added) == (False, True, False)
