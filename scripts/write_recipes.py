"""Writes the recipes that share text with `compiletime init` or the GitHub Action. A test fails if they are stale."""

import textwrap
from pathlib import Path

from pytest_compiletime.commands.init import ci_job
from pytest_compiletime.commands.init.plans import Job, Step

FOLDER = Path(__file__).resolve().parent.parent / "recipes"
GATE = [
    "--compile-timing-baseline=compiletime.json",
    "--compile-timing-net-threshold=3%",
    "--compile-timing-report=.compiletime/report.html",
    "--compile-timing-report=.compiletime/report.md",
]
AUDIT = Step(
    "Audit the cache", ["compiletime", "audit-cache"], "Runs the suite twice more. Drop it if nothing uses cache=True."
)
# The first lines and the steps of each recipe.
RECIPES = {
    "committed-baseline": (
        "# Gates against a baseline in the repository. Make it with: pytest --compile-timing-save=compiletime.json\n",
        [Step("Gate", ["pytest", *GATE]), AUDIT],
    ),
    "gpu-on-cpu": (
        "# Gates a suite that launches GPU kernels, on a runner with no GPU: they compile and do not run.\n"
        "# Make the baseline with: pytest --compile-timing-dry-run --compile-timing-save=compiletime.json\n",
        [Step("Gate", ["pytest", "--compile-timing-dry-run", *GATE])],
    ),
}
# In the recipe for a comment, the script of the GitHub Action follows this line.
SHARED_SCRIPT = "          # The rest is a copy of action/comment.sh, which the GitHub Action runs.\n"
HOSTS = {
    "github": ("Copy this to .github/workflows/", ci_job.github_workflow),
    "gitlab": ("Add this to .gitlab-ci.yml", ci_job.gitlab_job),
}


def texts():
    """Yield the path and the text of each recipe."""
    for name, (heading, steps) in RECIPES.items():
        job = Job("3.12", "main", ["pip install -r requirements.txt"], steps)
        for host, (where, format_job) in HOSTS.items():
            usage = f"# {where}. requirements.txt must list pytest-compiletime with the extra `report`.\n"
            usage += "# Pin your compilers there, to the versions that the baseline was saved with.\n"
            yield FOLDER / host / f"{name}.yml", heading + usage + format_job(job)

    comment = FOLDER / "github" / "comment.yml"
    start = comment.read_text(encoding="utf-8").partition(SHARED_SCRIPT)[0]
    script = (FOLDER.parent / "action" / "comment.sh").read_text(encoding="utf-8")
    yield comment, start + SHARED_SCRIPT + textwrap.indent(script, " " * 10)


if __name__ == "__main__":
    for path, text in texts():
        path.write_text(text, encoding="utf-8", newline="\n")
