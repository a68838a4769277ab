import os
import re
import subprocess
from pathlib import Path

import pytest

import et_replay

ROOT = Path(__file__).parents[2]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


def anchors(page):
    headings = re.findall(r"^#+ (.*)", page.read_text(), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for file, anchor in re.findall(r"\]\((?!http)([^)# ]*)#?([^) ]*)\)", page.read_text()):
        target = page.parent / file if file else page
        assert target.exists(), file
        assert not anchor or anchor in anchors(target), f"{file}#{anchor}"


def test_the_readmes_tasks_work_as_typed(tmp_path):
    tasks = PAGES[0].read_text().split("\n## Record and certify")[1].split("\n## Programs")[0]
    lines = "".join(re.findall(r"```sh\n(.*?)```", tasks, re.DOTALL)).splitlines()
    assert len(lines) > 8
    (tmp_path / "examples").symlink_to(ROOT / "examples")
    path = f"{Path(et_replay.__file__).parent / 'bin'}:{os.environ['PATH']}"
    variables = {
        **os.environ,
        "PATH": path,
        "GLOO_SOCKET_IFNAME": "lo",
        "PET_LOCAL_ADDR": "127.0.0.1",
    }
    for line in lines:
        done = subprocess.run(
            ["sh", "-c", line],
            cwd=tmp_path,
            env=variables,
            capture_output=True,
            text=True,
            check=False,
        )
        expected = re.search(r"# exits (\d)", line)
        assert done.returncode == (int(expected[1]) if expected else 0), done.stdout + done.stderr
