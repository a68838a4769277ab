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


def commands(page):
    """Those of `sh` blocks. A `bash` block needs an installer, a cluster or the reader's own files."""
    return "".join(re.findall(r"```sh\n(.*?)```", page.read_text(), re.DOTALL)).splitlines()


def type_in(line, folder):
    path = f"{Path(et_replay.__file__).parent / 'bin'}:{os.environ['PATH']}"
    variables = {
        **os.environ,
        "PATH": path,
        "GLOO_SOCKET_IFNAME": "lo",
        "PET_LOCAL_ADDR": "127.0.0.1",
    }
    done = subprocess.run(
        ["sh", "-c", line], cwd=folder, env=variables, capture_output=True, text=True, check=False
    )
    expected = re.search(r"# exits (\d)", line)
    assert done.returncode == (int(expected[1]) if expected else 0), (
        line + done.stdout + done.stderr
    )


@pytest.mark.parametrize("page", list(filter(commands, PAGES)), ids=lambda page: page.name)
def test_commands_work_as_typed(page, tmp_path):
    for name in ("examples", "fixtures"):
        (tmp_path / name).symlink_to(ROOT / name)
    lines = commands(page)
    if " traces" in lines[0] and not lines[0].startswith("et_record"):
        type_in(commands(PAGES[0])[0], tmp_path)  # The README's recording.
    for line in lines:
        type_in(line, tmp_path)


def test_the_readmes_tasks_are_among_them():
    assert len(commands(PAGES[0])) > 8
