"""Runs the manual's code, and rewrites the output and the figures that its pages show.

Run: python docs/render.py [PAGE ...]
"""

import io
import re
import sys
from functools import partial
from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
from scipy import stats

DOCS = Path(__file__).parent
BLOCK = re.compile(
    r"(```python\n(?P<code>.*?)```\n)(?P<output>\n```text\n.*?```\n)?(?P<figures>(?:\n!\[[^\n]*\n)*)", re.S
)


def render(page: Path) -> None:
    names: dict[str, object] = {}

    def run(block: re.Match[str]) -> str:
        printed = io.StringIO()
        names["print"] = partial(print, file=printed)
        exec(block["code"], names)
        for number, path in zip(plt.get_fignums(), re.findall(r"\]\((.*?)\)", block["figures"]), strict=False):
            plt.figure(number).savefig(DOCS / path, dpi=80)
        plt.close("all")
        output = "".join(line.rstrip() + "\n" for line in printed.getvalue().splitlines())
        return block[1] + (f"\n```text\n{output}```\n" if block["output"] else "") + block["figures"]

    page.write_text(BLOCK.sub(run, page.read_text()))


def draw_the_idea() -> None:
    x, (_, ax) = np.linspace(0, 9, 400), plt.subplots(figsize=(8, 2.8), layout="constrained")
    posterior, proposal = stats.gamma(7, scale=0.5), stats.norm(3.5, 1.3)
    ax.fill_between(x, 0.6 * posterior.pdf(x), alpha=0.3, label="likelihood times prior: its area is unknown")
    ax.plot(x, proposal.pdf(x), "C1", label="proposal, fitted to the draws: its area is 1")
    for law, height, colour, label in ((posterior, -0.02, "C0", "your draws"), (proposal, -0.05, "C1", "its points")):
        ax.plot(law.rvs(80, random_state=1), np.full(80, height), "|", color=colour, label=label)
    ax.set(xlabel="parameter", xticks=[], yticks=[], xlim=(0, 10.5))
    ax.legend(frameon=False)
    plt.savefig(DOCS / "figures" / "idea.png", dpi=80)
    plt.close("all")


if __name__ == "__main__":
    pd.set_option("display.width", 120, "display.max_columns", None)
    draw_the_idea()
    for page in map(Path, sys.argv[1:] or sorted(DOCS.glob("*.md"))):
        render(page)
