// Each step of a format is one f32 operation here. The scale rules are written as they are defined.
#include "src/quantize/fields.hpp"
#include "src/reference/loops.hpp"
#include "src/reference/run.hpp"
#include "src/reference/values.hpp"

#include <algorithm>
#include <cmath>
#include <cstdint>
#include <limits>

namespace kernels::reference {
namespace {

using std::uint8_t;

constexpr int scale_bias = 127;
constexpr uint8_t nan_scale = 255;

/// The offsets of a block's first value, first code and scale, and its count of elements.
struct Block {
  int64_t value;
  int64_t code;
  int64_t scale;
  int64_t count;
};

template <class Visit>
void for_all_blocks(const detail::BlockScaled& p, const Visit& visit) {
  p.require_computable();
  const int last = p.values.rank() - 1;
  const Dims extents = p.block_extents(p.values.rank());
  Space<4> blocks;
  for (int d = 0; d <= last; ++d) {
    blocks.add(p.scales.dims()[d],
               {p.values.strides()[d] * extents[d], p.codes.strides()[d] * extents[d],
                p.scales.strides()[d], d == last ? extents[d] : 0});
  }
  blocks.for_all(
      [&](int64_t /*position*/, const auto& at) {
        visit(Block{at[0], at[1], at[2], std::min(extents[last], p.values.dims()[last] - at[3])});
      },
      extents[last]);
}

int scale_exponent(double peak, const SmallFloat& element, ScaleRounding rounding) {
  if (peak == 0) return -scale_bias;
  const int binade = std::ilogb(peak);
  const double significand = std::ldexp(peak, -binade);
  int exponent = binade - std::ilogb(element.top());
  if ((rounding == ScaleRounding::rceil && peak > std::ldexp(element.top(), exponent)) ||
      (rounding == ScaleRounding::ceil && significand > 1) ||
      (rounding == ScaleRounding::even &&
       significand >= 2 - std::ldexp(1, -element.mantissa_bits() - 1))) {
    ++exponent;
  }
  return std::clamp(exponent, -scale_bias, scale_bias);
}

/// Codes must be written in order: the first in a byte clears the rest of it.
void write_code(void* codes, int bits, int64_t offset, unsigned code) {
  uint8_t& byte = static_cast<uint8_t*>(codes)[offset * bits / 8];
  const int64_t shift = offset * bits % 8;
  byte = static_cast<uint8_t>((shift == 0 ? 0U : byte) | code << shift);
}

unsigned read_code(const void* codes, int bits, int64_t offset) {
  return unsigned{read<uint8_t>(codes, offset * bits / 8)} >> offset * bits % 8 &
         ((1U << bits) - 1);
}

}  // namespace

template <>
void compute(const QuantizeDescriptor& d, const QuantizeArguments& arguments) {
  const SmallFloat& element = small_float(d.y.data_type());
  const int bits = bits_of(d.y.data_type());
  for_all_blocks(d, [&](const Block& block) {
    const auto value = [&](int64_t i) {
      return static_cast<float>(
          load(d.x.data_type(), arguments.x, block.value + i * d.x.strides().back()));
    };
    bool finite = true;
    float peak = 0;
    for (int64_t i = 0; i < block.count; ++i) {
      finite = finite && std::isfinite(value(i));
      peak = std::max(peak, std::fabs(value(i)));
    }

    const int exponent = finite ? scale_exponent(peak, element, d.rounding) : 0;
    write(arguments.scale, block.scale,
          finite ? static_cast<uint8_t>(exponent + scale_bias) : nan_scale);
    const float factor = std::ldexp(1.0F, -exponent);
    for (int64_t i = 0; i < block.count; ++i) {
      const double scaled = std::clamp<double>(value(i) * factor, -element.top(), element.top());
      write_code(arguments.y, bits, block.code + i,
                 finite ? element.encode(scaled) : element.nan_code());
    }
  });
}

template <>
void compute(const DequantizeDescriptor& d, const DequantizeArguments& arguments) {
  const SmallFloat& element = small_float(d.x.data_type());
  const int bits = bits_of(d.x.data_type());
  const DataType type = d.y.data_type();
  const double limit =
      type == DataType::f32 ? std::numeric_limits<float>::max() : small_float(type).top();
  for_all_blocks(d, [&](const Block& block) {
    const auto byte = read<uint8_t>(arguments.scale, block.scale);
    const float scale = byte == nan_scale ? std::nanf("") : std::ldexp(1.0F, byte - scale_bias);
    for (int64_t i = 0; i < block.count; ++i) {
      const auto code =
          static_cast<float>(element.decode(read_code(arguments.x, bits, block.code + i)));
      const double value = code * scale;
      store(type, arguments.y, block.value + i * d.y.strides().back(),
            std::isinf(code) ? value : std::clamp(value, -limit, limit));
    }
  });
}

template Status run(const QuantizeDescriptor&, const QuantizeArguments&);
template Status run(const DequantizeDescriptor&, const DequantizeArguments&);

}  // namespace kernels::reference
