// From MIOpen's reduction to the library's descriptor.
#pragma once

#include <kernels/reduction.hpp>

#include "src/miopen/objects.hpp"

#include <cstddef>
#include <cstdint>

namespace kernels::miopen {

struct Request {
  Settings settings;
  Shape a;
  Shape c;

  bool operator==(const Request&) const = default;
};

struct Translation {
  ReductionDescriptor descriptor;
  std::size_t indices_bytes = 0;

  /// Equal shapes are reduced over an added axis of extent 1. At the highest rank that takes the
  /// place of another, whose slices then get a call each, this many bytes apart.
  std::int64_t slices = 1;
  std::int64_t a_step = 0;
  std::int64_t c_step = 0;
  std::int64_t indices_step = 0;
};

/// The descriptor is valid. Needs no GPU.
Translation translate(const Request& request);

/// Refuses a number that is in none of the enums.
void check_settings(const Settings& settings);

}  // namespace kernels::miopen
