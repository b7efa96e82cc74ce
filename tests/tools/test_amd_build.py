"""CMake finds ROCm as its users have it, and says what it builds for. The ROCm is ROCM_PATH's."""

import os
import subprocess
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
ROCM = Path(os.environ["ROCM_PATH"])
COMPILER = os.environ["KERNELS_HIP_COMPILER"]


def write_script(path, line):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(f"#!/bin/sh\n{line}\n")
    path.chmod(0o755)


@pytest.fixture
def sdk(tmp_path):
    """A ROCm as its Python wheels lay it out, with no GPU and a hipcc that must not be used."""
    root = tmp_path / "site-packages/_rocm_sdk_devel"
    write_script(root / "lib/llvm/bin/amdclang++", f'exec "{COMPILER}" "$@"')
    (root / "lib/llvm/amdgcn").symlink_to((ROCM / "amdgcn").resolve())
    (root / "lib/libamdhip64.so").symlink_to(ROCM / "lib/libamdhip64.so")
    for folder in ("include", "share"):
        (root / folder).symlink_to(ROCM / folder)
    write_script(tmp_path / "bin/rocm-sdk", f'[ -z "$PYTHONPATH" ] && echo "{root}"')
    for launcher in (root / "bin/hipcc", tmp_path / "bin/hipcc", tmp_path / "bin/amdclang++"):
        write_script(launcher, "exit 1")
    return root


@pytest.fixture
def configure(tmp_path, sdk):
    def configure(*options, **variables):
        ignored = ("ROCM_PATH", "GPU_TARGETS", "PYTORCH_ROCM_ARCH", "PYTHONPATH")
        environment = {name: value for name, value in os.environ.items() if name not in ignored}
        environment["PATH"] = f"{tmp_path}/bin:{environment['PATH']}"
        command = ["cmake", "-S", ROOT, "-B", tmp_path / "build", "-GNinja", *options]
        done = subprocess.run(
            [*command, "-DKERNELS_PLATFORM=amd", "-DKERNELS_BUILD_TOOLS=OFF"],
            env={**environment, **variables},
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
            check=False,
        )
        return done.returncode, " ".join(done.stdout.split())

    return configure


def test_the_wheels_build_a_kernel_for_the_gpus_present(configure, sdk, tmp_path):
    write_script(sdk / "bin/rocm_agent_enumerator", "echo gfx000; echo gfx942; echo gfx942")
    # This is how pip hides site-packages from a build.
    status, output = configure(PYTHONPATH="/hidden")
    assert status == 0, output
    assert "for gfx942, from the GPUs present" in output
    assert "Warning" not in output
    ninja = ["ninja", "-v", "-C", tmp_path / "build", "device/kernels/quantize/fill.hip.o"]
    command = subprocess.run(ninja, capture_output=True, text=True, check=True).stdout
    assert f"{sdk}/lib/llvm/bin/amdclang++" in command
    assert command.index(" -O3 ") < command.index("-fno-slp-vectorize")


@pytest.mark.parametrize(
    ("options", "variables", "targets"),
    [
        ([], {"PYTORCH_ROCM_ARCH": "gfx942;gfx1100"}, "gfx942;gfx1100"),
        ([], {"PYTORCH_ROCM_ARCH": "gfx942", "GPU_TARGETS": "gfx90a gfx1100"}, "gfx90a;gfx1100"),
        (["-DGPU_TARGETS=gfx1100"], {"GPU_TARGETS": "gfx942"}, "gfx1100"),
    ],
)
def test_the_targets_can_be_named(configure, options, variables, targets):
    assert f"Building the kernels for {targets}, from" in configure(*options, **variables)[1]


def test_a_later_run_keeps_the_targets_and_follows_a_new_rocm(configure, sdk, tmp_path):
    configure(GPU_TARGETS="gfx942")
    assert "Building the kernels for gfx942" in configure(ROCM_PATH=str(ROCM))[1]
    assert str(sdk) not in (tmp_path / "build/build.ninja").read_text()


def test_a_guessed_target_is_a_warning_and_under_pip_an_error(configure):
    status, output = configure()
    assert status == 0
    assert "No GPU is visible, so this build will run only on gfx90a" in output
    status, output = configure("-DSKBUILD=2")
    assert status != 0
    assert "GPU_TARGETS=gfx90a in the environment" in output


def test_a_target_that_the_compiler_lacks_stops_the_build(configure):
    status, output = configure(PYTORCH_ROCM_ARCH="gfx942;gfx9999")
    assert status != 0
    assert "cannot build for gfx9999, from PYTORCH_ROCM_ARCH" in output


def test_an_option_that_fails_only_on_code_is_left_out(configure, sdk, tmp_path):
    """As ThinLTO does where the linker is older than the compiler: an empty file still builds."""
    write_script(
        sdk / "lib/llvm/bin/amdclang++",
        f"""for word; do [ "$previous" = -c ] && source=$word; previous=$word; done
        case "$*" in *--discard-all*) [ -s "$source" ] && exit 1 ;; esac
        exec "{COMPILER}" "$@" """,
    )
    status, output = configure(GPU_TARGETS="gfx942")
    assert status == 0, output
    commands = (tmp_path / "build/build.ninja").read_text()
    assert "-fno-slp-vectorize" in commands
    assert "--discard-all" not in commands


@pytest.mark.skipif(
    Path("/usr/include/hip").exists(), reason="The system's own HIP would be found."
)
def test_missing_headers_name_the_remedy(configure, sdk):
    (sdk / "include").unlink()
    status, output = configure()
    assert status != 0
    assert "Set ROCM_PATH" in output
