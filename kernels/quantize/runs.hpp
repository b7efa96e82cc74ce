// A scale block of any shape, as runs of elements along one dim.
#pragma once

#include "kernels/platform/platform.hpp"
#include "kernels/quantize/launch.hpp"

#include <algorithm>
#include <cstdint>

namespace kernels::detail::quantize {

/// One of the runs that a scale block consists of. Beyond the tensor's edge, its length is 0.
struct Run {
  Offsets offsets;
  int64_t length = 0;
};

KERNELS_DEVICE Run run_of(const ScaleArgs& args, int64_t scale_block, int64_t run) {
  const Geometry& geometry = args.quantized.geometry;
  Run found;
  bool inside = true;
  geometry.split(scale_block, 0, [&](int d, int64_t part) {
    const Dim& dim = geometry.dims[d];
    int64_t index = part * dim.scale_block.divisor();
    if (d == args.run) {
      found.length = std::min(dim.scale_block.divisor(), dim.extent - index);
    } else {
      const Division<int64_t> division = dim.scale_block.divide(run);
      index += division.remainder;
      run = division.quotient;
      inside = inside && index < dim.extent;
    }
    dim.advance(found.offsets, index);
  });
  if (!inside) found.length = 0;
  return found;
}

}  // namespace kernels::detail::quantize
