"""A compiler launcher that copies an object from an earlier build, if compiling would make the same one.

usage: reuse_objects.py INDEX COMPILER ARGUMENT...

Three ways of installing each build the checker, which takes minutes. They build it from copies of the source
in other folders, and with the toolkit's headers from elsewhere, so ccache would not know the files again.
Here two commands are the same if they have the same compiler, the same preprocessed text, and the same flags
apart from paths and warnings. A missing source, header or flag therefore still shows.
"""

import hashlib
import json
import os
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

TAKE_A_PATH = {"-o", "-c", "-MT", "-MF", "-isystem", "-include"}
# The effect of the last two is in the preprocessed text.
MAKE_NO_CODE = ("-MD", "-W", "-I", "-D")


def output_file(command: list[str]) -> str:
    return command[command.index("-o") + 1]


def fingerprint(command: list[str], folder: str = ".") -> str | None:
    """Preprocesses the source, which also writes any file of dependencies that the command asks for."""
    place = command.index("-o")
    preprocess = [*command[:place], *command[place + 2 :], "-E", "-P"]
    result = subprocess.run(preprocess, cwd=folder, capture_output=True)
    flags = [
        each
        for before, each in zip(command, command[1:], strict=False)
        if not {before, each} & TAKE_A_PATH and not each.startswith(MAKE_NO_CODE)
    ]
    compiler = os.path.realpath(command[0])
    digest = hashlib.sha256(repr([compiler, *flags]).encode() + result.stdout).hexdigest()
    return digest if result.returncode == 0 else None


def launcher_for(build: Path, index: Path) -> str:
    """Lists the checker's objects in `index`, and returns the value for CMAKE_CXX_COMPILER_LAUNCHER."""
    objects = {}
    for entry in json.loads((build / "compile_commands.json").read_text()):
        command = shlex.split(entry["command"])
        made = Path(entry["directory"], output_file(command))
        is_wanted = made.is_relative_to(build / "checker") and made.suffix == ".o" and made.exists()
        if is_wanted and (key := fingerprint(command, entry["directory"])):
            objects[key] = str(made)
    index.write_text(json.dumps(objects))
    return ";".join([sys.executable, "-IS", str(Path(__file__).resolve()), str(index)])


def main(index: str, *arguments: str) -> None:
    command = list(arguments)
    if earlier := json.loads(Path(index).read_text()).get(fingerprint(command)):
        shutil.copyfile(earlier, output_file(command))
    else:
        os.execvp(command[0], command)


if __name__ == "__main__":
    main(*sys.argv[1:])
