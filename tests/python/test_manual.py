import math
import os
import re
import subprocess
from pathlib import Path

import pytest
import torch

import et_replay

ROOT = Path(__file__).parents[2]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
IS_MANUALS_PYTORCH = f"pytorch={torch.__version__[:4]}" in (ROOT / "environment.yml").read_text()
OTHER_PAGES = [
    ROOT / "CHANGELOG.md",
    *(page for folder in ("lib", "tests", "fixtures") for page in (ROOT / folder).rglob("*.md")),
]


def anchors(page):
    headings = re.findall(r"^#+ (.*)", page.read_text(), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


@pytest.mark.parametrize("page", PAGES + OTHER_PAGES, ids=lambda page: str(page.relative_to(ROOT)))
def test_links_lead_somewhere(page):
    for file, anchor in re.findall(r"\]\((?!http)([^)# ]*)#?([^) ]*)\)", page.read_text()):
        target = page.parent / file if file else page
        assert target.exists(), file
        assert not anchor or anchor in anchors(target), f"{file}#{anchor}"


def commands(page):
    """Each command, with the output that a `console` block shows for it.

    An `sh` block shows none. A `bash` block needs an installer, a cluster or the reader's own files.
    """
    found = []
    for kind, block in re.findall(r"```(sh|console)\n(.*?)```", page.read_text(), re.DOTALL):
        if kind == "sh":
            found += [(line, "...\n") for line in block.splitlines()]
        else:
            found += [tuple(part.split("\n", 1)) for part in re.split(r"(?m)^\$ ", block)[1:]]
    return found


def type_in(line, folder):
    path = f"{Path(et_replay.__file__).parent / 'bin'}:{os.environ['PATH']}"
    variables = {"PATH": path, "GLOO_SOCKET_IFNAME": "lo", "PET_LOCAL_ADDR": "127.0.0.1"}
    done = subprocess.run(
        ["sh", "-c", line],
        cwd=folder,
        env=os.environ | variables,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
        check=False,
    )
    expected = re.search(r"# exits (\d)", line)
    assert done.returncode == (int(expected[1]) if expected else 0), line + done.stdout
    return done.stdout


# These lines tell how the recording's threads happened to be scheduled.
BY_CHANCE = re.compile(r"(?m)^(Assumed: these calls finished after|Rank \d+ holds up).*\n")


def is_shown(output, shown, times_vary):
    """Three dots stand for any lines if they are alone on theirs, and else for any text."""

    def plain(text):
        text = BY_CHANCE.sub("", text)
        return re.sub(r" +", " ", re.sub(r"\d[\d.]*\b", "0", text)) if times_vary else text

    pattern = "".join(
        r"(?:.*\n)*?"
        if line == "..."
        else ".*".join(map(re.escape, plain(line).split("..."))) + "\n"
        for line in BY_CHANCE.sub("", shown).splitlines()
    )
    return re.fullmatch(pattern, plain(output)) is not None


def with_sizes_of(shown, output):
    """The manual's sizes are those of one PyTorch. Another's scratch memory moves them by about 1%."""
    size = re.compile(r"[\d.]+(?= GiB)")

    def as_shown(found):
        nearest = min(size.findall(shown), key=lambda each: abs(float(each) - float(found[0])))
        return nearest if math.isclose(float(nearest), float(found[0]), rel_tol=0.02) else found[0]

    return size.sub(as_shown, output)


def test_only_dots_and_times_may_differ():
    assert is_shown("a\nb 1.5 ms\nc d\n", "...\nb 20.25 ms\nc...\n", times_vary=True)
    assert not is_shown("a\nb 1.5 ms\n", "...\nb 2.5 ms\n", times_vary=False)
    assert not is_shown("a\nb\n", "a\n", times_vary=False)
    assert with_sizes_of("50.0 GiB", "50.5 GiB, 52.0 GiB") == "50.0 GiB, 52.0 GiB"


# These dry-run a large model, or repeat what the README and the tests of CTest run.
SLOW_PAGES = ("tutorial.md", "before-launch.md", "ctest.md")


@pytest.mark.parametrize(
    "page",
    [
        pytest.param(page, id=page.name, marks=[pytest.mark.long] * (page.name in SLOW_PAGES))
        for page in filter(commands, PAGES)
    ],
)
def test_commands_work_as_typed(page, tmp_path):
    for name in ("examples", "fixtures"):
        (tmp_path / name).symlink_to(ROOT / name)
    for line, shown in commands(page):
        output = type_in(line, tmp_path)
        if "GiB" in shown and not IS_MANUALS_PYTORCH:
            output = with_sizes_of(shown, output)
        # On an H100, PyTorch 2.10 takes FlashAttention where later releases take cuDNN's kernel.
        has_other_kernels = torch.__version__ < "2.11" and line.startswith("et_trace estimate")
        # In PyTorch 2.16, FSDP over one rank skips copies that it made in 2.13.
        has_other_kernels |= not IS_MANUALS_PYTORCH and line == "et_trace estimate tp2 tp8"
        times_vary = "# times vary" in line or has_other_kernels
        assert is_shown(output, shown, times_vary), f"{line}\n{output}"


def test_each_guide_shows_real_output():
    guides = (ROOT / "README.md").read_text().partition("## Guides")[2].partition("## ")[0]
    pages = [ROOT / name for name in re.findall(r"\]\((.*)\)", guides)]
    assert len(pages) == 8
    assert all(any(shown != "...\n" for _, shown in commands(page)) for page in pages)
    assert len(commands(PAGES[0])) > 6


def test_the_page_of_flags_follows_the_programs(tmp_path):
    trace = ("info", "estimate", "diff", "export", "plan", "comms", "reduce")
    programs = ["et_record", "et_conformance", "et_replay", *(f"et_trace {name}" for name in trace)]
    text = "# Flags\n\nThis page is generated from each program's `--help` by `./dev golden`.\n"
    for program in programs:
        usage = re.sub(r"(?m) +$", "", type_in(f"{program} --help", tmp_path)).strip()
        usage = re.sub(r"\n{3,}", "\n\n", re.sub(r"\S*/bin/", "", usage))
        text += f"\n## {program}\n\n```\n{usage}\n```\n"
    page = ROOT / "docs" / "flags.md"
    if os.environ.get("ET_UPDATE_GOLDEN") == "1":
        page.write_text(text)
    # Each release of CLI11 lays its help out in another way, so only the flags are compared.
    flags = re.compile(r"--[a-z][\w-]+")
    assert sorted(flags.findall(page.read_text())) == sorted(flags.findall(text))
