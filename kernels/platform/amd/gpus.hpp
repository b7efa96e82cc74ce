// The AMD GPUs that schedules are made for. The host executor takes on the same facts.
//
// On Radeon a "compute unit" is a workgroup processor, as it is to HIP: a pair of what AMD's data
// sheets count. The figures are those of ROCm's table of GPU specifications.
#pragma once

#include <algorithm>
#include <array>
#include <string_view>

namespace kernels::platform {

/// The 16-byte packs that fit a thread's 256 accumulation registers (AGPRs) on an Instinct GPU.
inline constexpr int instinct_accumulation_packs = 64;

/// The resident blocks per compute unit that schedules count on for a streaming kernel. With
/// wavefronts of 64, a block has one on each SIMD.
inline constexpr int amd_streaming_blocks = 4;

struct AmdGpu {
  std::string_view target;
  std::string_view product;
  int wave_size;
  /// The product's count. Planning asks the device, as other products with this target have fewer.
  int compute_units;
  int unit_lds_kib;
  int block_lds_kib;
  int l2_mib;
  /// The Infinity Cache, of which HIP says nothing.
  int l3_mib;
  int accumulation_packs;
};

inline constexpr std::array amd_gpus = {
    AmdGpu{"gfx90a", "Instinct MI250X, one die", 64, 110, 64, 64, 8, 0,
           instinct_accumulation_packs},
    AmdGpu{"gfx942", "Instinct MI300X", 64, 304, 64, 64, 32, 256, instinct_accumulation_packs},
    AmdGpu{"gfx950", "Instinct MI355X", 64, 256, 160, 160, 32, 256, instinct_accumulation_packs},
    AmdGpu{"gfx1030", "Radeon RX 6900 XT", 32, 40, 128, 64, 4, 128, 0},
    AmdGpu{"gfx1100", "Radeon RX 7900 XTX", 32, 48, 128, 64, 6, 96, 0},
    AmdGpu{"gfx1151", "Radeon 8060S", 32, 20, 128, 64, 2, 32, 0},
    AmdGpu{"gfx1201", "Radeon RX 9070 XT", 32, 32, 128, 64, 8, 64, 0},
};

/// Null for a target without a row.
constexpr const AmdGpu* find_amd_gpu(std::string_view target) {
  const auto row = std::find_if(amd_gpus.begin(), amd_gpus.end(),
                                [&](const AmdGpu& gpu) { return gpu.target == target; });
  return row == amd_gpus.end() ? nullptr : &*row;
}

/// A target without a row gets the facts of the oldest GPU of its family, and no accumulation
/// registers.
constexpr AmdGpu amd_gpu_like(std::string_view target) {
  if (const AmdGpu* gpu = find_amd_gpu(target)) return *gpu;
  AmdGpu gpu = *find_amd_gpu(target.starts_with("gfx9") ? "gfx90a" : "gfx1030");
  gpu.accumulation_packs = 0;
  return gpu;
}

}  // namespace kernels::platform
