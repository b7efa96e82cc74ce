"""Times kernels-driver on a synthetic model folder, beside a copy of that folder. Prints CSV.

The model has Llama 3 8B's shapes in bfloat16, which come to 16 GB. A second one has a tenth of its
layers and of its vocabulary. Both programs find the input in the page cache, and both wait for the
disk. They take turns, and each gives its median.
"""

import argparse
import json
import os
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

import torch
from safetensors.torch import save_file

HIDDEN, KV, MLP, VOCABULARY, LAYERS = 4096, 1024, 14336, 128256, 32
LAYERS_IN_A_SHARD = 8
LINEAR = {
    "self_attn.q_proj": (HIDDEN, HIDDEN),
    "self_attn.k_proj": (KV, HIDDEN),
    "self_attn.v_proj": (KV, HIDDEN),
    "self_attn.o_proj": (HIDDEN, HIDDEN),
    "mlp.gate_proj": (MLP, HIDDEN),
    "mlp.up_proj": (MLP, HIDDEN),
    "mlp.down_proj": (HIDDEN, MLP),
}
FORMATS = ["fp8_per_row", "fp8_128x128", "mxfp8", "mxfp4", "nvfp4"]

Shapes = dict[str, tuple[int, int]]


def shards(part: float) -> Iterator[Shapes]:
    layers = round(part * LAYERS)
    for first in range(0, layers, LAYERS_IN_A_SHARD):
        numbers = range(first, min(first + LAYERS_IN_A_SHARD, layers))
        yield {f"model.layers.{n}.{name}": shape for n in numbers for name, shape in LINEAR.items()}
    yield dict.fromkeys(("model.embed_tokens", "lm_head"), (round(part * VOCABULARY), HIDDEN))


def write_model(folder: Path, part: float) -> None:
    device = "cuda" if torch.cuda.is_available() else "cpu"
    folder.mkdir()
    weight_map: dict[str, str] = {}
    for number, shapes in enumerate(shards(part)):
        tensors = {
            f"{name}.weight": (0.02 * torch.randn(shape, device=device)).bfloat16().cpu()
            for name, shape in shapes.items()
        }
        shard = f"model-{number}.safetensors"
        save_file(tensors, folder / shard, {"format": "pt"})
        weight_map |= dict.fromkeys(tensors, shard)
    (folder / "model.safetensors.index.json").write_text(json.dumps({"weight_map": weight_map}))
    (folder / "config.json").write_text(json.dumps({"model_type": "llama"}))
    os.sync()


def measure(command: list[str | Path], output: Path) -> tuple[float, float]:
    """The seconds until the output is on the disk, and the greatest resident memory in GB."""
    start = time.perf_counter()
    with subprocess.Popen([*command, output], stdout=subprocess.DEVNULL) as process:
        resident = 0
        while process.poll() is None:
            resident = max(resident, resident_bytes(process.pid))
            time.sleep(0.01)
    os.sync()
    seconds = time.perf_counter() - start
    if process.returncode != 0:
        sys.exit(f"{command[0]} failed")
    shutil.rmtree(output)
    os.sync()
    return seconds, resident / 1e9


def resident_bytes(pid: int) -> int:
    """It is sampled, as a child's own high-water mark starts from this process's."""
    return int(Path(f"/proc/{pid}/statm").read_text().split()[1]) * os.sysconf("SC_PAGE_SIZE")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("driver", type=Path, help="the path of kernels-driver")
    parser.add_argument("--scratch", type=Path, help="a folder on the disk to use, with 35 GB free")
    parser.add_argument("--formats", nargs="+", choices=FORMATS, default=FORMATS)
    parser.add_argument("--turns", type=int, default=3)
    options = parser.parse_args()

    print("gigabytes,command,seconds,resident_gigabytes")
    for part in (1, 0.1):
        with tempfile.TemporaryDirectory(dir=options.scratch) as scratch:
            model, output = Path(scratch, "model"), Path(scratch, "output")
            write_model(model, part)
            commands: dict[str, list[str | Path]] = {"cp": ["cp", "-r", "--reflink=never", model]}
            for format in options.formats:
                flags = ["--format", format, "--input", str(model), "--output"]
                commands[format] = [options.driver, "quantize", *flags]
            turns = [
                {name: measure(command, output) for name, command in commands.items()}
                for _ in range(options.turns)
            ]
            size = sum(file.stat().st_size for file in model.iterdir()) / 1e9
            for name in commands:
                seconds, resident = zip(*(turn[name] for turn in turns), strict=True)
                median = statistics.median(seconds)
                print(f"{size:.2f},{name},{median:.2f},{max(resident):.2f}", flush=True)


if __name__ == "__main__":
    main()
