// Each step of a format is one f32 operation here. The scale rules and layouts are written as they
// are defined.
#include "src/quantize/fields.hpp"
#include "src/reference/blocks.hpp"
#include "src/reference/run.hpp"
#include "src/reference/values.hpp"

#include <algorithm>
#include <cmath>
#include <cstdint>
#include <cstring>
#include <limits>
#include <vector>

namespace kernels::reference {
namespace {

using enum DataType;
using std::uint8_t;

constexpr int scale_bias = 127;
constexpr uint8_t nan_scale = 255;
constexpr float not_a_number = std::numeric_limits<float>::quiet_NaN();

/// A small float, or an 8-bit count of sixty-fourths.
class ElementType {
 public:
  explicit ElementType(DataType type)
      : bits_(bits_of(type)), small_(type == i8 ? nullptr : &small_float(type)) {}

  float max_value() const {
    return small_ != nullptr ? static_cast<float>(small_->max_value()) : 127.0F / 64;
  }
  int mantissa_bits() const { return small_ != nullptr ? small_->mantissa_bits() : 6; }

  /// Codes must be written in order: the first in a byte clears the rest of it.
  void store(void* codes, int64_t offset, float value) const {
    uint8_t* bytes = static_cast<uint8_t*>(codes) + offset * bits_ / 8;
    const int64_t shift = offset * bits_ % 8;
    const unsigned stream = (shift == 0 ? 0U : bytes[0]) | encode(value) << shift;
    bytes[0] = static_cast<uint8_t>(stream);
    if (shift + bits_ > 8) bytes[1] = static_cast<uint8_t>(stream >> 8);
  }

  float load(const void* codes, int64_t offset) const {
    if (small_ == nullptr) return static_cast<float>(read<std::int8_t>(codes, offset)) / 64;
    const uint8_t* bytes = static_cast<const uint8_t*>(codes) + offset * bits_ / 8;
    const int64_t shift = offset * bits_ % 8;
    const unsigned stream = bytes[0] + (shift + bits_ > 8 ? 256U * bytes[1] : 0);
    return static_cast<float>(small_->decode((stream >> shift) % (1U << bits_)));
  }

 private:
  unsigned encode(float value) const {
    const double clamped = std::clamp(value, -max_value(), max_value());
    if (small_ != nullptr) return small_->encode(clamped);
    return static_cast<uint8_t>(saturated<std::int8_t>(clamped * 64));
  }

  int bits_;
  const SmallFloat* small_;
};

int scale_exponent(double amax, const ElementType& element, ScaleRounding rounding) {
  if (amax == 0) return -scale_bias;
  const double max_value = element.max_value();
  const int binade = std::ilogb(amax);
  const double significand = std::ldexp(amax, -binade);
  int exponent = binade - std::ilogb(max_value);
  if ((rounding == ScaleRounding::rceil && amax > std::ldexp(max_value, exponent)) ||
      (rounding == ScaleRounding::ceil && significand > 1) ||
      (rounding == ScaleRounding::even &&
       significand >= 2 - std::ldexp(1, -element.mantissa_bits() - 1))) {
    ++exponent;
  }
  return std::clamp(exponent, -scale_bias, scale_bias);
}

/// For a finite block.
float scale_for(float amax, const QuantizeDescriptor& d, float tensor_scale) {
  const ElementType element(d.y.data_type());
  if (d.scale.data_type() == e8m0)
    return std::ldexp(1.0F, scale_exponent(amax, element, d.rounding));
  if (d.scale.data_type() == e4m3) {
    const float exact = std::clamp(amax / element.max_value() / tensor_scale, 1.0F / 64, 448.0F);
    return static_cast<float>(small_float(e4m3).decode(small_float(e4m3).encode(exact)));
  }
  if (amax == 0) return 1;
  const float scale = std::max(amax / element.max_value(), std::numeric_limits<float>::min());
  const float power = std::ldexp(1.0F, std::ilogb(scale));
  return d.power_of_two_scale && power != scale ? 2 * power : scale;
}

void store_scale(DataType type, void* scales, int64_t offset, float scale) {
  if (type == f32) return write(scales, offset, scale);
  if (type == e4m3) return ElementType(e4m3).store(scales, offset, scale);
  write(scales, offset,
        std::isnan(scale) ? nan_scale : static_cast<uint8_t>(std::ilogb(scale) + scale_bias));
}

float load_scale(DataType type, const void* scales, int64_t offset) {
  if (type == f32) return read<float>(scales, offset);
  if (type == e4m3) return ElementType(e4m3).load(scales, offset);
  const auto byte = read<uint8_t>(scales, offset);
  return byte == nan_scale ? not_a_number : std::ldexp(1.0F, byte - scale_bias);
}

float raised_tensor_scale(float given) {
  const float least = std::ldexp(1.0F, -120);
  return given >= 0 ? std::max(given, least) : not_a_number;
}

float given_tensor_scale(const void* given) { return given == nullptr ? 1 : read<float>(given, 0); }

float computed_tensor_scale(const TensorDescriptor& x, const void* data) {
  Space<1> elements;
  for (int d = 0; d < x.rank(); ++d) elements.add(x.dims()[d], {x.strides()[d]});
  double amax = 0;
  elements.for_each(0, elements.size(), [&](int64_t /*position*/, const auto& at) {
    const double value = load(x.data_type(), data, at[0]);
    if (std::isfinite(value)) amax = std::max(amax, std::fabs(value));
  });
  return raised_tensor_scale(static_cast<float>(amax) / 2688);
}

void quantize(const QuantizeDescriptor& d, const detail::BlockScaled& output, const void* x,
              void* codes, void* scales, float given_scale) {
  if (d.x.element_count() == 0) return;
  const float tensor_scale = raised_tensor_scale(given_scale);
  const BlockLoops loops(output);
  const auto value = [&](int64_t offset) {
    return static_cast<float>(load(d.x.data_type(), x, offset));
  };
  if (d.scale_layout != ScaleLayout::linear) std::memset(scales, 0, output.scales.size_bytes());

  std::vector<float> factors(loops.block_count());
  loops.for_all_blocks([&](int64_t block, int64_t scale_offset) {
    bool finite = true;
    float amax = 0;
    loops.for_each_value(block, [&](int64_t offset) {
      finite = finite && std::isfinite(value(offset));
      amax = std::max(amax, std::fabs(value(offset)));
    });
    const bool scalable = given_scale > 0 || (given_scale == 0 && amax == 0);
    const float scale = finite && scalable ? scale_for(amax, d, tensor_scale) : not_a_number;
    store_scale(d.scale.data_type(), scales, scale_offset, scale);
    factors[block] = 1 / tensor_scale / scale;
  });

  const ElementType element(d.y.data_type());
  loops.for_all_elements([&](int64_t value_offset, int64_t code_offset, int64_t block) {
    element.store(codes, code_offset, value(value_offset) * factors[block]);
  });
}

}  // namespace

template <>
void compute(const QuantizeDescriptor& d, const QuantizeArguments& arguments) {
  const QuantizeArguments& a = arguments;
  const std::vector<detail::BlockScaled> outputs = detail::outputs_of(d);
  float tensor_scale = given_tensor_scale(a.tensor_scale);
  if (d.computed_tensor_scale) {
    tensor_scale = computed_tensor_scale(d.x, a.x);
    write(a.computed_tensor_scale, 0, tensor_scale);
  }
  quantize(d, outputs[0], a.x, a.y, a.scale, tensor_scale);
  if (d.column_y) quantize(d, outputs[1], a.x, a.column_y, a.column_scale, tensor_scale);
}

template <>
void compute(const DequantizeDescriptor& d, const DequantizeArguments& arguments) {
  const detail::BlockScaled input = detail::input_of(d);
  if (d.x.element_count() == 0) return;
  const BlockLoops loops(input);
  std::vector<float> scales(loops.block_count());
  const float given_scale = given_tensor_scale(arguments.tensor_scale);
  loops.for_all_blocks([&](int64_t block, int64_t scale_offset) {
    scales[block] = load_scale(d.scale.data_type(), arguments.scale, scale_offset);
    // A tensor scale of 0 goes only with blocks of zeros, which have the least scale.
    if (given_scale == 0 && scales[block] > 1.0F / 64) scales[block] = not_a_number;
  });

  const ElementType element(d.x.data_type());
  const float tensor_scale = raised_tensor_scale(given_scale);
  const DataType type = d.y.data_type();
  const double limit = greatest_finite(type);
  loops.for_all_elements([&](int64_t value_offset, int64_t code_offset, int64_t block) {
    const float code = element.load(arguments.x, code_offset);
    const double value = code * scales[block] * tensor_scale;
    const bool finite =
        std::isfinite(code) && std::isfinite(scales[block]) && std::isfinite(tensor_scale);
    store(type, arguments.y, value_offset, finite ? std::clamp(value, -limit, limit) : value);
  });
}

template Status run(const QuantizeDescriptor&, const QuantizeArguments&);
template Status run(const DequantizeDescriptor&, const DequantizeArguments&);

}  // namespace kernels::reference
