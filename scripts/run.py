"""Set up `.venv` if need be, then open the demo or run the tests.

    python scripts/run.py demo
    python scripts/run.py test [PYTEST ARGUMENTS]
    python scripts/run.py gpu       the tests that need a real GPU, then the GPU benchmark
    python scripts/run.py lowest [PYTEST ARGUMENTS]
                                    the tests of the core and the command line, in `.venv-lowest`,
                                    with the lowest version that is declared for each dependency

It needs only Python 3.14 or newer. On Debian and Ubuntu it also installs, with apt, any missing
libraries that Qt and OpenGL need. Tests on Linux run on a virtual screen. On Windows with an
NVIDIA driver it installs a CUDA build of torch.
"""

import os
import platform
import runpy
import shutil
import subprocess
import sys
import venv
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent

OLDEST_PYTHON = (3, 14)
EXTRAS = {"demo": "qt", "test": "test,lint", "gpu": "test,lint", "lowest": "test"}
IN_PARALLEL = ["--numprocesses=2", "--dist=loadgroup"]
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


def cuda_index() -> str:
    """Where a torch for this machine's card is, if PyPI's has no CUDA, as on Windows."""
    if platform.system() != "Windows":
        return ""
    nvidia = runpy.run_path(str(ROOT / "napari_ending" / "core" / "runtime" / "nvidia.py"))
    card = nvidia["find_card"]()
    return card.build.index_url if card and card.build else ""


def lowest_versions() -> list[str]:
    import tomllib  # Here, so that an older Python gets as far as being told what is needed.

    project = tomllib.loads((ROOT / "pyproject.toml").read_text("utf-8"))["project"]
    extras = project["optional-dependencies"]
    declared = [*project["dependencies"], *extras["qt"], *extras["cluster"]]
    return [requirement.replace(">=", "==") for requirement in declared]


def install_project(folder: Path, extras: str, pins: list[str]) -> Path:
    """Returns the environment's Python."""
    python = folder / ("Scripts/python.exe" if os.name == "nt" else "bin/python")
    index = "" if pins else cuda_index()
    done = folder / f"installed-{extras}"
    wanted = (ROOT / "pyproject.toml").read_bytes() + index.encode()
    if done.exists() and done.read_bytes() == wanted:
        return python
    if not python.exists():
        venv.create(folder, with_pip=True, symlinks=os.name != "nt")
    install = [python, "-m", "pip", "install"]
    # Forced, since a CPU build that is already there would satisfy pip.
    for_cuda = ["--force-reinstall", "--no-deps", "--index-url", index, "torch", "torchvision"]
    if index and subprocess.call([*install, *for_cuda], cwd=ROOT):
        print("torch for CUDA could not be installed, so the CPU will be used.", flush=True)
    run(*install, "--editable", f".[{extras}]", *pins)
    done.write_bytes(wanted)
    return python


def main() -> None:
    task, *arguments = sys.argv[1:] or [""]
    if task not in EXTRAS or sys.version_info < OLDEST_PYTHON:
        sys.exit(__doc__)
    if (platform.system(), platform.machine()) == ("Darwin", "x86_64"):
        sys.exit(
            "torch is no longer made for Intel Macs, so napari-ending cannot be installed on one. "
            "If this Mac has Apple Silicon, run this again with a Python built for arm64."
        )
    if task == "lowest":
        python = install_project(ROOT / ".venv-lowest", EXTRAS[task], lowest_versions())
        run(python, "-m", "pytest", *(arguments or ["tests/core", "tests/cli"]))
        return
    install_system_packages(QT_PACKAGES + SCREEN_PACKAGES if task == "test" else QT_PACKAGES)
    python = install_project(ROOT / ".venv", EXTRAS[task], [])
    if task == "demo":
        run(python, "-m", "napari_ending", "demo")
    elif task == "gpu":
        run(python, "-m", "pytest", "tests/core", "-m", "real_gpu")
        run(python, "-m", "benchmarks.speed", "gpu")
    else:
        screen = ["xvfb-run", "--auto-servernum", "--server-args=-screen 0 1366x768x24"]
        pytest = [*(screen if shutil.which("xvfb-run") else []), str(python), "-m", "pytest"]
        if not arguments:
            os.environ["OMP_NUM_THREADS"] = "1"  # Or the two processes' threads fight for cores.
        run(*pytest, *(arguments or IN_PARALLEL))


if __name__ == "__main__":
    main()
