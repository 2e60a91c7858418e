"""pip's ways of installing limn, each into a new environment outside the checkout."""

import os
import re
import shutil
import sys
from pathlib import Path

import limn
import pytest
from conftest import ROOT, run

BUILD = Path(sys.prefix).parent
SCRIPT = "import sys, limn; print(limn.load('model_id.safetensors').caption(sys.argv[1]).caption)"


def new_environment(folder):
    run(sys.executable, "-m", "venv", folder / "venv")
    return folder / "venv/bin"


def assert_trains_and_captions(programs, shapes, picture):
    folder = programs.parents[1]
    data = ["--captions", shapes / "captions.json", "--images_root", shapes / "images"]
    run(programs / "limn", "train", *data, "--config=finetune", "--max_iters=2", cwd=folder)
    line = run(programs / "limn", "caption", "--model=model_id.safetensors", picture, cwd=folder)
    caption = run(programs / "python", "-c", SCRIPT, picture, cwd=folder).stdout
    assert caption.strip()
    assert line.stdout.startswith(f"{picture}\t{caption[0]}")


def test_from_a_wheel(tmp_path, shapes, pictures):
    [wheel] = BUILD.glob("wheel/*.whl")
    programs = new_environment(tmp_path)
    run(programs / "pip", "install", "--no-index", wheel)
    assert_trains_and_captions(programs, shapes, pictures[0])


def test_nvidias_wheels_are_found_in_an_environment_that_is_not_active(tmp_path, pictures):
    programs = new_environment(tmp_path)
    run(programs / "pip", "install", "--no-index", *BUILD.glob("wheel/*.whl"))
    # This stand-in for the CUDA module needs one library, and once loaded is refused for its age.
    environment = {**os.environ, "LIMN_CUDA_MODULE": BUILD / "tests/liblimn_incomplete_module.so"}
    commands = [
        [programs / "limn", "caption", "--gpuid=0", pictures[0]],
        [programs / "python", "-c", "import limn; limn.load(gpuid=0)"],
    ]
    for words in commands:
        assert "needs liblimn_hidden.so" in run(*words, env=environment, status=1).stderr

    [site] = programs.parent.glob("lib/*/site-packages")
    (site / "nvidia/cu13/lib").mkdir(parents=True)
    shutil.copy(BUILD / "tests/liblimn_hidden.so", site / "nvidia/cu13/lib")
    for words in commands:
        assert "another version of limn" in run(*words, env=environment, status=1).stderr


@pytest.mark.skipif("LIMN_TEST_DOWNLOADS" not in os.environ, reason="pip must download its tools")
def test_from_a_git_url(tmp_path, shapes, pictures):
    commit = run("git", "-C", ROOT, "rev-parse", "HEAD").stdout.strip()
    programs = new_environment(tmp_path)
    # With the same relative paths as the tests' build, a compiler cache has every object already.
    build = Path(os.path.relpath(BUILD, ROOT))
    settings = [] if ".." in build.parts else [f"--config-settings=build-dir={build}"]
    environment = {**os.environ, "TMPDIR": str(tmp_path), "CCACHE_BASEDIR": str(tmp_path)}
    run(programs / "pip", "install", *settings, f"git+{ROOT.as_uri()}@{commit}", env=environment)
    assert_trains_and_captions(programs, shapes, pictures[0])


def test_a_source_build_says_which_libraries_to_install(tmp_path):
    absent = [f"-Ccmake.define.CMAKE_DISABLE_FIND_PACKAGE_{name}=ON" for name in ("GIF", "PNG")]
    pip = [sys.executable, "-m", "pip", "wheel", "--no-build-isolation", "--wheel-dir", tmp_path]
    done = run(*pip, *absent, ROOT, status=1)
    assert re.search(r"apt-get install libgif-dev libpng-dev", done.stdout + done.stderr)


def test_the_wheel_needs_only_the_c_and_cpp_runtimes():
    package = Path(limn.__file__).parent
    for file in (package / "bin/limn", *package.glob("_limn.*.so")):
        needs = dict(re.findall(r"(\S+) => (\S+)", run("ldd", file).stdout))
        outside = {name.split(".")[0] for name, path in needs.items() if str(package) not in path}
        assert outside <= {"libc", "libm", "libresolv", "libgcc_s", "libstdc++"}
    assert not list(package.rglob("*libx26[45]*"))
    assert all(b"not in limn's packages" in file.read_bytes() for file in package.rglob("*jbig*"))


def test_the_stubs_check_a_users_program(tmp_path):
    program = """
import limn
from typing_extensions import assert_type
model = limn.load("model_id.safetensors")
assert_type(model.caption("a.jpg", beam_size=3), limn.Result)
assert_type(model.caption(["a.jpg", b"..."]), list[limn.Result])
assert_type(limn.score({"a": ["a dog"]}, {"a": "dog"})["CIDEr"], float)
model.caption("a.jpg", beam_size="3")  # type: ignore[call-overload]
"""
    run(sys.executable, "-m", "mypy", "--strict", "--command", program, cwd=tmp_path)
