"""The docs' pages and their code blocks."""

import re
import shlex
from glob import glob

from helpers import ROOT

PAGES = [ROOT / "README.md", ROOT / "results/README.md", *sorted(ROOT.glob("docs/*.md"))]
FILE_NAME = re.compile(r"# (\S+\.(?:py|yaml))\n")


def blocks(page, language):
    return re.findall(rf"```{language}\n(.*?)```", page.read_text("utf-8"), re.DOTALL)


def file_name(block):
    """The file that a block is to be saved as, if its first line is a comment that names one."""
    return (found := FILE_NAME.match(block)) and found[1]


def lines(block):
    return block.replace("\\\n", " ").splitlines()


def words(command):
    """A command's words as a shell gives them, with patterns expanded."""
    split = shlex.split(command, comments=True)
    return [each for word in split for each in sorted(glob(word)) or [word]]  # noqa: PTH207


def own_overlay(page, command):
    """The overlay that a command names, if the page itself gives that file."""
    own = set(map(file_name, blocks(page, "yaml")))
    return next((name for name in re.findall(r"--configfile (\S+)", command) if name in own), None)
