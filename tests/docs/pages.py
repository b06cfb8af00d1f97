"""Checks every Markdown page, and prints TAP: its links lead somewhere, and its commands exist.

A `weft` command that names no file or host is run, and `weft run` starts `true`. Of any other, the
subcommand and the options must be those that --help lists. The settings, scripts and test suites
that a page names must exist, and its profiles must be accepted. The manual has a limit on words.
"""

import functools
import os
import re
import shlex
import subprocess
import sys
import tempfile
from pathlib import Path
from urllib.parse import unquote

SOURCE = Path(os.environ["TEST_SOURCE"])
BUILD = Path(os.environ["TEST_BUILD"])
PROGRAMS = {"weft": BUILD / "weft", "weft-nccl-bench": BUILD / "bench/weft-nccl-bench"}
FENCE = re.compile(r"^ *```(\w*)\n(.*?)^ *```$", re.M | re.S)
CODE = re.compile(r"`([^`]+)`")
SETTING = re.compile(r"\bWEFT_[A-Z_]+\b")
# These take minutes, never end, or need another host.
NOT_RUN = {"bench", "--watch", "--listen", "--root"}
MOST_WORDS = 20_000


def run(*command, **options):
    return subprocess.run(command, capture_output=True, text=True, timeout=120, **options)


def prose(page):
    return FENCE.sub("", page.read_text())


def anchors(page):
    """The anchors that GitHub gives the page's headings."""
    found = set()
    for heading in re.findall(r"^#+ +(.*)", prose(page), re.M):
        words = re.sub(r"\]\(.*?\)", "", heading).strip().lower()
        anchor = first = re.sub(r"[^\w\- ]", "", words).replace(" ", "-")
        repeats = 0
        while anchor in found:
            repeats += 1
            anchor = f"{first}-{repeats}"
        found.add(anchor)
    return found


def broken_links(page):
    for link in re.findall(r"\]\(([^)\s]+)", CODE.sub("", prose(page))):
        if re.match(r"[a-z]+:", link):
            continue
        path, _, anchor = unquote(link).partition("#")
        target = page.parent / path if path else page
        if not target.exists():
            yield f"{link}: there is no such file"
        elif anchor and target.suffix == ".md" and anchor not in anchors(target):
            yield f"{link}: there is no such heading"


def simple_commands(script):
    """The words of each command between pipes, redirections and the like."""
    for line in script.replace("\\\n", " ").splitlines():
        lexer = shlex.shlex(line, posix=True, punctuation_chars=True)
        lexer.whitespace_split = True
        words = []
        try:
            for word in [*lexer, ";"]:
                if word.strip("();<>|&"):
                    words.append(word)
                elif words:
                    yield words
                    words = []
        except ValueError:  # a quotation goes on in the next line
            continue


@functools.cache
def help_text(name, *subcommand):
    return run(PROGRAMS[name], *subcommand, "--help").stdout


def wrong_options(name, arguments):
    if not arguments or not re.fullmatch(r"[a-z][a-z-]*", arguments[0]):
        return
    subcommand, *rest = arguments
    if not re.search(rf"^  {subcommand} ", help_text(name), re.M):
        yield f"{name} has no command '{subcommand}'"
        return
    known = re.findall(r"--[\w-]+", help_text(name, subcommand))
    for word in rest:
        if word == "--" or (subcommand == "run" and not word.startswith("-")):
            return  # the rest is the program's
        if word.startswith("--") and word.partition("=")[0] not in known:
            yield f"{name} {subcommand} has no option {word}"


@functools.cache
def suite_exists(name):
    return run(SOURCE / "tests/run", "--build", BUILD, "--list", name).returncode == 0


def wrong_names(words):
    for place, word in enumerate(words):
        name, rest = word.rpartition("/")[2], words[place + 1:]
        # `weft` is also a contender, a plugin and a package, but not before a subcommand.
        is_command = place == 0 or (rest and f"\n  {rest[0]} " in help_text("weft"))
        if name in PROGRAMS and PROGRAMS[name].exists() and is_command:
            yield from wrong_options(name, rest)
        if re.fullmatch(r"(scripts|packaging)/[\w./-]+", word) and not (SOURCE / word).exists():
            if not suite_exists(word):
                yield f"there is no {word}"
        if word in ("scripts/test", "tests/run") and "--hardware" not in rest:
            for suite in rest:
                if re.fullmatch(r"[a-z]+/[a-z0-9/-]+", suite) and not suite_exists(suite):
                    yield f"there is no suite {suite}"


@functools.cache
def failure_of(*arguments):
    """Statuses 1 and 3 are findings about this host, which `check` and `run` must not have."""
    result = run(PROGRAMS["weft"], *arguments, cwd=os.environ["TMPDIR"])
    if result.returncode not in ((0,) if arguments[0] in ("check", "run") else (0, 1, 3)):
        return f"weft {' '.join(arguments)} exited with {result.returncode}: {result.stderr}"


def runnable_arguments(words):
    """The arguments with which this command of `weft` can be run here, if any."""
    if words[:3] == ["weft", "run", "--"]:
        return ["run", "--", "true"]
    if words[0] == "weft" and NOT_RUN.isdisjoint(words) and not any("/" in word for word in words):
        return words[1:]


def scripts(page):
    for language, text in FENCE.findall(page.read_text()):
        if language in ("sh", "bash"):
            yield text
        elif language == "console":
            yield "\n".join(re.findall(r"^\$ ((?:.*\\\n)*.*)", text, re.M))


def wrong_commands(page):
    for script in scripts(page):
        yield run("bash", "-n", input=script).stderr
        for words in simple_commands(script):
            yield from wrong_names(words)
            if arguments := runnable_arguments(words):
                yield failure_of(*arguments)
    # The changelog also names what is gone.
    for span in CODE.findall(prose(page)) if page.name != "CHANGELOG.md" else []:
        for words in simple_commands(span.replace("\n", " ")):
            yield from wrong_names(words)


@functools.cache
def settings():
    return set(SETTING.findall(run(PROGRAMS["weft"], "config", "--markdown").stdout))


def unknown_settings(page):
    if page.name != "CHANGELOG.md":
        for name in sorted(set(SETTING.findall(page.read_text())) - settings()):
            yield f"there is no setting {name}"


def refused_profiles(page):
    for _, text in FENCE.findall(page.read_text()):
        if text.startswith("weft-profile"):
            with tempfile.TemporaryDirectory() as directory:
                Path(directory, "example.profile").write_text(text)
                environment = {**os.environ, "WEFT_PROFILE_PATH": directory}
                result = run(PROGRAMS["weft"], "config", env=environment)
            if result.returncode:
                yield f"weft config exited with {result.returncode}: {result.stderr}"


def excess_words(manual):
    words = sum(len(page.read_text().split()) for page in manual.glob("*.md"))
    if words > MOST_WORDS:
        yield f"it has {words} words, and may have {MOST_WORDS}"


def unlisted_pages(manual):
    for page in manual.glob("*.md"):
        if f"](docs/{page.name}) |" not in (SOURCE / "README.md").read_text():
            yield f"the README's table lacks {page.name}"


def main():
    os.environ["XDG_STATE_HOME"] = os.environ["TMPDIR"]
    places = ("*.md", "docs/**/*.md", "tests/**/*.md")
    pages = sorted(page for place in places for page in SOURCE.glob(place))
    checks = (broken_links, wrong_commands, unknown_settings, refused_profiles)
    cases = [(page, check) for page in pages for check in checks]
    cases += [(SOURCE / "docs", check) for check in (excess_words, unlisted_pages)]
    status = 0
    for number, (page, check) in enumerate(cases, 1):
        problems = list(filter(None, check(page)))
        name = f"{page.relative_to(SOURCE)} has no {check.__name__.replace('_', ' ')}"
        print(f"{'not ' if problems else ''}ok {number} - {name}")
        for line in "\n".join(problems).splitlines():
            print(f"#   {line}")
        status |= bool(problems)
    print(f"1..{len(cases)}")
    return status


if __name__ == "__main__":
    sys.exit(main())
