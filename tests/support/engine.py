"""A stand-in for the `docker` and `podman` programs. It notes each call in the folder STAND_IN_ENGINE.

With STAND_IN_BUILDAH set, it builds and runs real images, through buildah in a chroot. Without, an image is only a
name, and `run` starts this checkout's gate.
"""

import csv
import json
import os
import subprocess
import sys
from argparse import ArgumentParser
from hashlib import sha256
from pathlib import Path
from urllib.parse import quote


class StandInEngine:
    """The tests' end. `variables` put it on the PATH under both names, so that no real engine is ever called."""

    def __init__(self, folder):
        self.folder = folder
        (folder / "bin").mkdir(parents=True)
        (folder / "images").mkdir()
        for name in ("docker", "podman"):
            program = folder / "bin" / name
            program.write_text(f'#!/bin/sh\nexec "{sys.executable}" -I "{__file__}" {name} "$@"\n')
            program.chmod(0o755)
        self.variables = {"PATH": f"{folder / 'bin'}{os.pathsep}{os.environ['PATH']}", "STAND_IN_ENGINE": str(folder)}

    def calls(self, verb):
        log = self.folder / "calls"
        lines = log.read_text().splitlines() if log.exists() else []
        return [call for call in map(json.loads, lines) if call[1] == verb]

    def answer(self, program, verb, code, output=""):
        (self.folder / f"{program}-{verb}").write_text(json.dumps([code, output]))

    def forget_images(self):
        for image in (self.folder / "images").iterdir():
            image.unlink()


def parse(arguments):
    """Only the options that both engines document."""
    parser = ArgumentParser(allow_abbrev=False)
    for name in ("platform", "file", "tag", "input", "output", "user", "security-opt", "workdir", "entrypoint"):
        parser.add_argument(f"--{name}")
    for name in ("build-arg", "env", "mount"):
        parser.add_argument(f"--{name}", action="append", default=[])
    for name in ("rm", "tty"):
        parser.add_argument(f"--{name}", action="store_true")
    parser.add_argument("words", nargs="...")
    return parser.parse_args(arguments)


def mounts_of(options):
    rows = csv.reader(options.mount)
    return [dict(field.partition("=")[::2] for field in fields) for fields in rows]


def _variables(words):
    """Each word is NAME=VALUE, or the name of a variable of the caller's."""
    parts = (word.partition("=") for word in words)
    return {
        name: value if is_set else os.environ[name] for name, is_set, value in parts if is_set or name in os.environ
    }


def _pretend(verb, options, images):
    def marker(image):
        return images / quote(image, safe="")

    if verb == "image":
        return not marker(options.words[-1]).exists()
    if verb == "run":
        variables = _variables(["PATH", "PYTHONPATH"]) | _variables(it for it in options.env if "PYTHONPATH" not in it)
        command = [sys.executable, "-m", "tflite_gate", *options.words[1:]]
        return subprocess.call(command, cwd=options.workdir, env=variables)
    if verb == "save":
        Path(options.output).write_text(options.words[0])
    else:
        marker(Path(options.input).read_text() if verb == "load" else options.tag or options.words[0]).touch()
    return 0


def _buildah(verb, options):
    if verb == "image":
        return subprocess.call(["buildah", "inspect", "--type=image", options.words[-1]])
    if verb == "build":
        arguments = [f"--build-arg={it}" for it in options.build_arg]
        arguments += [f"--platform={options.platform}", f"--file={options.file}", f"--tag={options.tag}"]
        return subprocess.call(["buildah", "bud", "--pull-never", "--isolation=chroot", *arguments, *options.words])
    if verb != "run":
        sys.exit(f"the stand-in cannot {verb} a real image")
    image, *arguments = options.words
    container = sha256(f"{image}{os.getpid()}".encode()).hexdigest()[:12]
    subprocess.run(["buildah", "from", "--pull-never", f"--name={container}", image], check=True, stdout=sys.stderr)
    command = ["buildah", "run", "--isolation=chroot", f"--user={options.user}", f"--workingdir={options.workdir}"]
    command += [f"--env={name}={value}" for name, value in _variables(options.env).items()]
    command += [f"--volume={it['source']}:{it['target']}{':ro' * ('readonly' in it)}" for it in mounts_of(options)]
    try:
        return subprocess.call([*command, container, "--", options.entrypoint, *arguments])
    finally:
        subprocess.run(["buildah", "rm", container], check=True, stdout=subprocess.DEVNULL)


def _main(program, verb, *arguments):
    folder = Path(os.environ["STAND_IN_ENGINE"])
    with (folder / "calls").open("a") as log:
        print(json.dumps([program, verb, *arguments]), file=log)
    if (answer := folder / f"{program}-{verb}").exists():
        code, output = json.loads(answer.read_text())
        print(output, file=sys.stderr if code else sys.stdout)
        return code
    if verb == "info":
        print(json.dumps({"SecurityOptions": ["name=seccomp,profile=builtin"]}))
        return 0
    options = parse(arguments)
    return _buildah(verb, options) if os.environ.get("STAND_IN_BUILDAH") else _pretend(verb, options, folder / "images")


if __name__ == "__main__":
    sys.exit(int(_main(*sys.argv[1:])))
