// Each step of a format is one f32 operation here. The scale rules and layouts are written as they
// are defined.
#include "src/quantize/fields.hpp"
#include "src/reference/blocks.hpp"
#include "src/reference/producers.hpp"
#include "src/reference/run.hpp"
#include "src/reference/values.hpp"

#include <algorithm>
#include <cmath>
#include <cstdint>
#include <cstring>
#include <limits>
#include <optional>
#include <vector>

namespace kernels::reference {
namespace {

using enum DataType;
using std::uint8_t;

constexpr int scale_bias = 127;
constexpr uint8_t nan_scale = 255;
constexpr float not_a_number = std::numeric_limits<float>::quiet_NaN();

/// A small float, or an 8-bit count of ones or of sixty-fourths.
class ElementType {
 public:
  explicit ElementType(DataType type, bool is_integer = false, std::optional<double> max_value = {})
      : bits_(bits_of(type)),
        small_(type == i8 ? nullptr : &small_float(type)),
        codes_per_one_(is_integer ? 1 : 64),
        max_value_(static_cast<float>(
            max_value.value_or(small_ != nullptr ? small_->max_value() : 127.0 / codes_per_one_))) {
  }

  float max_value() const { return max_value_; }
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
    if (small_ == nullptr)
      return static_cast<float>(read<std::int8_t>(codes, offset)) / codes_per_one_;
    const uint8_t* bytes = static_cast<const uint8_t*>(codes) + offset * bits_ / 8;
    const int64_t shift = offset * bits_ % 8;
    const unsigned stream = bytes[0] + (shift + bits_ > 8 ? 256U * bytes[1] : 0);
    return static_cast<float>(small_->decode((stream >> shift) % (1U << bits_)));
  }

 private:
  unsigned encode(float value) const {
    const double clamped = std::clamp(value, -max_value(), max_value());
    if (small_ != nullptr) return small_->encode(clamped);
    return static_cast<uint8_t>(saturated<std::int8_t>(clamped * codes_per_one_));
  }

  int bits_;
  const SmallFloat* small_;
  float codes_per_one_;
  float max_value_;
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
float scale_for(float amax, const QuantizeDescriptor& d, const ElementType& element,
                float tensor_scale) {
  if (d.scale.data_type() == e8m0)
    return std::ldexp(1.0F, scale_exponent(amax, element, d.rounding));
  if (d.scale.data_type() == e4m3) {
    const float exact = std::clamp(amax / element.max_value() / tensor_scale, 1.0F / 64, 448.0F);
    return static_cast<float>(small_float(e4m3).decode(small_float(e4m3).encode(exact)));
  }
  if (amax == 0) return 1;
  if (d.amax_upper_bound) amax = std::min(amax, static_cast<float>(*d.amax_upper_bound));
  const float scale = std::max(amax / element.max_value(), std::numeric_limits<float>::min());
  const float power = std::ldexp(1.0F, std::ilogb(scale));
  return d.power_of_two_scale && power != scale ? 2 * power : scale;
}

/// The e4m3 scale near `usual` under which the block's values have the least squared error.
float nvfp4_mse_scale(const std::vector<float>& block, float usual, float tensor_scale) {
  const SmallFloat& elements = small_float(e2m1);
  const SmallFloat& scales = small_float(e4m3);
  const auto error_under = [&](float scale) {
    float sum = 0;
    for (const float x : block) {
      const float scaled = std::clamp(x * (1 / tensor_scale / scale), -6.0F, 6.0F);
      const float restored = static_cast<float>(elements.decode(elements.encode(scaled))) * scale;
      const float original = x * (1 / tensor_scale);
      sum = std::fma(original - restored, original - restored, sum);
    }
    return sum;
  };
  float best = usual;
  float least = error_under(usual);
  const unsigned code = scales.encode(usual);
  for (unsigned other = code - 2; other <= std::min(code + 6, scales.encode(448)); ++other) {
    const auto scale = static_cast<float>(scales.decode(other));
    if (const float error = error_under(scale); scale >= 1.0F / 64 && error < least) {
      best = scale;
      least = error;
    }
  }
  return best;
}

/// The value of x's type, near the amax over one of e4m3's eight greatest values, under which the
/// block's values have the least squared error.
float fp8_mse_scale(const std::vector<float>& block, float amax, DataType x_type) {
  if (amax == 0) return 1;
  const SmallFloat& elements = small_float(e4m3);
  float best = 0;
  double least = HUGE_VAL;
  for (const float top : {448.0F, 416.0F, 384.0F, 352.0F, 320.0F, 288.0F, 256.0F, 240.0F}) {
    float scale = std::max(amax / top, std::ldexp(1.0F, x_type == f16 ? -14 : -126));
    if (x_type != f32)
      scale = static_cast<float>(small_float(x_type).decode(small_float(x_type).encode(scale)));
    double sum = 0;
    for (const float x : block) {
      const float scaled = x * (1 / scale);
      const double element = elements.decode(elements.encode(std::clamp(scaled, -448.0F, 448.0F)));
      const auto error = static_cast<float>(scaled - element);
      sum += std::floor(std::ldexp(error * error, 20));
    }
    if (sum * scale * scale < least) {
      best = scale;
      least = sum * scale * scale;
    }
  }
  return best;
}

void store_scale(DataType type, void* scales, int64_t offset, float scale) {
  if (type == f32) return write(scales, offset, scale);
  if (type == e4m3) return ElementType(e4m3).store(scales, offset, scale);
  write(scales, offset,
        std::isnan(scale) ? nan_scale : static_cast<uint8_t>(std::ilogb(scale) + scale_bias));
}

float load_scale(DataType type, const void* scales, int64_t offset) {
  if (detail::is_float(type)) return static_cast<float>(load(type, scales, offset));
  if (type == e4m3) return ElementType(e4m3).load(scales, offset);
  const auto byte = read<uint8_t>(scales, offset);
  return byte == nan_scale ? not_a_number : std::ldexp(1.0F, byte - scale_bias);
}

float raised_tensor_scale(float given) {
  const float least = std::ldexp(1.0F, -120);
  return given >= 0 ? std::max(given, least) : not_a_number;
}

float usable_given_scale(float given) {
  return given > 0 && std::isfinite(given) ? std::max(given, std::numeric_limits<float>::min())
                                           : not_a_number;
}

/// The tensor scale of each block, as it is stored.
std::vector<float> tensor_scales_of(const detail::BlockScaled& problem, const BlockLoops& loops,
                                    const void* data) {
  std::vector<float> scales(loops.block_count(), 1);
  if (!problem.tensor_scale) return scales;
  const Dims strides = problem.tensor_scale_strides();
  for (int64_t block = 0; block < loops.block_count(); ++block)
    scales[block] = read<float>(data, loops.block_offset(block, strides));
  return scales;
}

void compute_tensor_scales(const detail::BlockScaled& problem, const TensorDescriptor& scales,
                           const void* x, void* data) {
  Space<1> all;
  for (int d = 0; d < scales.rank(); ++d) all.add(scales.dims()[d], {scales.strides()[d]});
  all.for_each(0, all.size(), [&](int64_t /*position*/, const auto& at) {
    write(data, at[0], raised_tensor_scale(0));
  });

  const TensorDescriptor& values = problem.values;
  const Dims strides = problem.tensor_scale_strides();
  Space<2> elements;
  for (int d = 0; d < values.rank(); ++d)
    elements.add(values.dims()[d], {values.strides()[d], strides[d]});
  elements.for_each(0, elements.size(), [&](int64_t /*position*/, const auto& at) {
    const auto magnitude = static_cast<float>(std::fabs(load(values.data_type(), x, at[0])));
    if (std::isfinite(magnitude))
      write(data, at[1], std::max(read<float>(data, at[1]), magnitude / 2688));
  });
}

/// One set of codes and scales, with the data that they are made from.
struct QuantizedData {
  const void* values;
  void* codes;
  void* scales;
  const void* tensor_scale;
  const void* given_scale;
};

void quantize(const QuantizeDescriptor& d, const detail::BlockScaled& output,
              const QuantizedData& data) {
  if (output.scales.element_count() == 0) return;
  const BlockLoops loops(output);
  const ElementType element(d.y.data_type(), output.has_integer_codes(), d.max_value);
  const auto value = [&](int64_t offset) {
    return static_cast<float>(load(d.x.data_type(), data.values, offset));
  };
  if (d.scale_layout != ScaleLayout::linear)
    std::memset(data.scales, 0, output.scales.size_bytes());

  const std::vector<float> stored = tensor_scales_of(output, loops, data.tensor_scale);
  const auto scale_of = [&](int64_t block) {
    if (d.given_scale) {
      const bool is_single = d.given_scale->element_count() == 1;
      const int64_t offset = is_single ? 0 : loops.block_offset(block, d.given_scale->strides());
      return usable_given_scale(read<float>(data.given_scale, offset));
    }
    bool finite = true;
    float amax = 0;
    loops.for_each_value(block, [&](int64_t offset) {
      finite = finite && std::isfinite(value(offset));
      amax = std::max(amax, std::fabs(value(offset)));
    });
    const bool scalable = stored[block] > 0 || (stored[block] == 0 && amax == 0);
    if (!finite || !scalable) return not_a_number;
    const float tensor_scale = raised_tensor_scale(stored[block]);
    const float usual = scale_for(amax, d, element, tensor_scale);
    if (!d.mse_scale) return usual;
    std::vector<float> values;
    loops.for_each_value(block, [&](int64_t offset) { values.push_back(value(offset)); });
    return d.scale.data_type() == f32 ? fp8_mse_scale(values, amax, d.x.data_type())
                                      : nvfp4_mse_scale(values, usual, tensor_scale);
  };

  std::vector<float> factors(loops.block_count());
  loops.for_all_blocks([&](int64_t block, int64_t scale_offset) {
    const float scale = scale_of(block);
    store_scale(d.scale.data_type(), data.scales, scale_offset, scale);
    factors[block] = 1 / raised_tensor_scale(stored[block]) / scale;
  });
  if (d.x.element_count() == 0) return;
  loops.for_all_elements([&](int64_t value_offset, int64_t code_offset, int64_t block) {
    const float x = value(value_offset);
    element.store(data.codes, code_offset, std::isfinite(x) ? x * factors[block] : not_a_number);
  });
}

}  // namespace

template <>
void compute(const QuantizeDescriptor& d, const QuantizeArguments& arguments) {
  const QuantizeArguments& a = arguments;
  std::vector<detail::BlockScaled> outputs = detail::outputs_of(d);
  const void* values = a.x;
  std::vector<std::byte> produced;
  if (d.producer != Producer::none) {
    TensorDescriptor& result = outputs[0].values;
    result = d.unquantized.value_or(TensorDescriptor(d.x.data_type(), d.y.dims(), Layout::packed));
    produced.resize(d.unquantized ? 0 : result.size_bytes());
    void* data = d.unquantized ? a.unquantized : produced.data();
    produce(d, a, result, data);
    values = data;
  }

  const void* tensor_scale = a.tensor_scale;
  if (d.computed_tensor_scale) {
    compute_tensor_scales(outputs[0], *d.computed_tensor_scale, values, a.computed_tensor_scale);
    tensor_scale = a.computed_tensor_scale;
  }
  quantize(d, outputs[0], {values, a.y, a.scale, tensor_scale, a.given_scale});
  if (d.column_y)
    quantize(d, outputs[1], {values, a.column_y, a.column_scale, tensor_scale, nullptr});
}

template <>
void compute(const DequantizeDescriptor& d, const DequantizeArguments& arguments) {
  const detail::BlockScaled input = detail::input_of(d);
  if (d.x.element_count() == 0) return;
  const BlockLoops loops(input);
  std::vector<float> scales(loops.block_count());
  const std::vector<float> stored = tensor_scales_of(input, loops, arguments.tensor_scale);
  loops.for_all_blocks([&](int64_t block, int64_t scale_offset) {
    scales[block] = load_scale(d.scale.data_type(), arguments.scale, scale_offset);
    // A tensor scale of 0 goes only with blocks of zeros, which have the least scale.
    if (stored[block] == 0 && scales[block] > 1.0F / 64) scales[block] = not_a_number;
  });

  const ElementType element(d.x.data_type(), input.has_integer_codes());
  const DataType type = d.y.data_type();
  const double limit = greatest_finite(type);
  loops.for_all_elements([&](int64_t value_offset, int64_t code_offset, int64_t block) {
    const float code = element.load(arguments.x, code_offset);
    const float tensor_scale = raised_tensor_scale(stored[block]);
    const double value = code * scales[block] * tensor_scale;
    const bool finite =
        std::isfinite(code) && std::isfinite(scales[block]) && std::isfinite(tensor_scale);
    store(type, arguments.y, value_offset, finite ? std::clamp(value, -limit, limit) : value);
  });
}

template Status run(const QuantizeDescriptor&, const QuantizeArguments&);
template Status run(const DequantizeDescriptor&, const DequantizeArguments&);

}  // namespace kernels::reference
