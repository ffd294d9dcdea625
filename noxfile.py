"""`nox` runs every check; `nox -l` lists the other commands."""

import runpy
import shutil
import tempfile
from pathlib import Path

import nox

PACK = Path(__file__).parent
HOST = runpy.run_path(str(PACK / "tools" / "comfyui.py"))
FRONTEND = "comfyui-frontend-package==1.49.6"
NEWEST_FRONTEND = "comfyui-frontend-package==1.62.3"
SOURCE = ("commands", "common", "compositing", "models", "nodes", "tools", "benchmarks")
WORKFLOW_TESTS, BROWSER_TESTS = "tests/test_workflows.py", "tests/web"

nox.options.sessions = ["tests"]


def environment(session: nox.Session, *extras: str) -> None:
    host = HOST["requirements"](HOST["find_root"]())
    wanted = [line for line in host if line != "torchaudio"]
    # Not compiled, which saves a minute: most of it is never imported.
    session.install("--no-compile", *wanted, FRONTEND, "-e", str(PACK), *extras)
    # Its last releases ask for an older torch than torchvision does; the host only needs it to import.
    session.install("--no-deps", "torchaudio")


def run(session: nox.Session, module: str, *arguments: str, **variables: str) -> None:
    # Isolated, so that the pack's `nodes` folder cannot shadow ComfyUI's module of that name.
    session.run("python", "-I", "-m", module, *arguments, env=variables)


@nox.session(reuse_venv=True)
def demo(session: nox.Session) -> None:
    """Run the instant workflow through a real ComfyUI: nox -s demo -- [SUBJECT SCENE]"""
    environment(session)
    session.chdir(session.invoked_from)
    run(session, "magic_insert.tools.demo", *session.posargs)


@nox.session(reuse_venv=True)
def tests(session: nox.Session) -> None:
    """Lint, check types and test. With arguments, run only pytest with them."""
    environment(session, "-r", "requirements-dev.txt")
    newest = PACK / ".cache" / "frontend-newest"  # the browser tests run on both
    session.install("--no-deps", "--upgrade", "--target", str(newest), NEWEST_FRONTEND)
    if not session.posargs:
        if shutil.which("npm"):
            session.run("npm", "ci", "--no-audit", "--no-fund", external=True)
            session.run("npm", "test", external=True)
        else:
            session.warn("npm is not installed, so the JavaScript is not linted.")
        session.run("ruff", "check", ".")
        session.run("ruff", "format", "--check", ".")
        # mypy names a package after its folder, and a clone's folder can be called anything.
        with tempfile.TemporaryDirectory() as folder:
            package = Path(folder, "magic_insert")
            for name in SOURCE:
                shutil.copytree(name, package / name)
            for name in ("__init__.py", "install.py", "shots.py", "evaluate.py"):
                shutil.copy(name, package)
            with session.chdir(folder):
                session.run("mypy", "--config-file", str(PACK / "pyproject.toml"), package.name)
    if session.posargs:
        run(session, "pytest", *session.posargs)
        return
    # One thread each, or the workers spin against each other and take twice as long.
    # The browser's tests get new workers, since the others leave theirs holding several GB.
    for chosen in (("--ignore", WORKFLOW_TESTS, "--ignore", BROWSER_TESTS), (BROWSER_TESTS,)):
        run(session, "pytest", "-n", "2", "--dist", "loadfile", *chosen, OMP_NUM_THREADS="1")
    run(session, "pytest", WORKFLOW_TESTS)  # alone, since their server needs most of the memory
    run(session, "magic_insert.tools.hosts", OMP_NUM_THREADS="1")


@nox.session(reuse_venv=True)
def tool(session: nox.Session) -> None:
    """Run a tool or a benchmark: nox -s tool -- benchmarks.instant"""
    environment(session, "-r", "requirements-dev.txt")
    if not session.posargs:
        session.error("Name a module, such as tools.build_workflows or benchmarks.instant.")
    run(session, f"magic_insert.{session.posargs[0]}", *session.posargs[1:])
