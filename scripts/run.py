"""Set up `.venv` if need be, then open the demo or run the tests.

    python scripts/run.py demo
    python scripts/run.py test [PYTEST ARGUMENTS]

It needs only Python 3.11 or newer. On Debian and Ubuntu it also installs, with apt, any missing
libraries that Qt and OpenGL need. Tests on Linux run on a virtual screen.
"""

import os
import shutil
import subprocess
import sys
import venv
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
VENV = ROOT / ".venv"
PYTHON = VENV / ("Scripts/python.exe" if os.name == "nt" else "bin/python")

EXTRAS = {"demo": "qt", "test": "test,lint"}
QT_PACKAGES = [
    *("fonts-dejavu-core", "libdbus-1-3", "libegl1", "libfontconfig1", "libgl1", "libgl1-mesa-dri"),
    *("libxcb-cursor0", "libxcb-icccm4", "libxcb-image0", "libxcb-keysyms1", "libxcb-randr0"),
    *("libxcb-render-util0", "libxcb-shape0", "libxcb-xinerama0", "libxkbcommon-x11-0"),
]
SCREEN_PACKAGES = ["xauth", "xvfb"]


def run(*command: str | Path) -> None:
    if status := subprocess.call(command, cwd=ROOT):
        sys.exit(status)


def install_system_packages(packages: list[str]) -> None:
    if not shutil.which("apt-get"):
        return
    query = ["dpkg-query", "--show", "--showformat=${db:Status-Status} ${Package}\n", *packages]
    present = subprocess.run(query, capture_output=True, text=True).stdout.splitlines()
    if missing := [name for name in packages if f"installed {name}" not in present]:
        print("Installing system packages:", *missing, flush=True)
        apt = ["apt-get", "-qq"] if os.geteuid() == 0 else ["sudo", "apt-get", "-qq"]
        run(*apt, "update")
        run(*apt, "install", "--yes", "--no-install-recommends", *missing)


def install_project(extras: str) -> None:
    done, wanted = VENV / f"installed-{extras}", (ROOT / "pyproject.toml").read_bytes()
    if done.exists() and done.read_bytes() == wanted:
        return
    if not PYTHON.exists():
        venv.create(VENV, with_pip=True, symlinks=os.name != "nt")
    run(PYTHON, "-m", "pip", "install", "--editable", f".[{extras}]")
    done.write_bytes(wanted)


def main() -> None:
    task, *arguments = sys.argv[1:] or [""]
    if task not in EXTRAS or sys.version_info < (3, 11):
        sys.exit(__doc__)
    install_system_packages(QT_PACKAGES + SCREEN_PACKAGES if task == "test" else QT_PACKAGES)
    install_project(EXTRAS[task])
    if task == "demo":
        run(PYTHON, "-m", "napari_ending", "demo")
        return
    screen = ["xvfb-run", "--auto-servernum", "--server-args=-screen 0 1366x768x24"]
    run(*(screen if shutil.which("xvfb-run") else []), PYTHON, "-m", "pytest", *arguments)


if __name__ == "__main__":
    main()
