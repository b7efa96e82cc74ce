// Every input, boundary and code, through each kernel. Rows and tiles use the hardware's
// conversions where it has them, and the general kernels never do.
#include "src/reference/values.hpp"
#include "tests/support/quantization.hpp"

#include <algorithm>
#include <array>

namespace kernels::tests {
namespace {

struct Path {
  const char* quantizer;
  const char* dequantizer;
  int64_t block;
  bool column_major;

  /// Rows of whole blocks, with room for `blocks` of them.
  QuantizeDescriptor descriptor(QuantizeDescriptor kind, DataType type, int64_t blocks) const {
    const Dims dims = {(blocks / 1024 + 1) * 128, 8 * block};
    kind.x = {type, dims, column_major ? Dims{1, dims[0]} : Dims{dims[1], 1}};
    kind.block.size = block;
    return *infer(kind);
  }

  void run(const Problem& problem, const Tensors& inputs) const {
    EXPECT_TRUE(scheduled_as(problem, problem.as<QuantizeDescriptor>() ? quantizer : dequantizer));
    run_checked(problem, inputs);
  }
};

constexpr std::array<Path, 4> paths = {{{"row tiles", "row tiles", 16, false},
                                        {"long rows", "row tiles", 24, false},
                                        {"square tiles", "square tiles", 16, true},
                                        {"general", "general", 12, true}}};

/// Rising, from 0 to the greatest.
Values magnitudes_of(DataType type) {
  Values magnitudes;
  for (unsigned code = 0; code < 1U << (bits_of(type) - 1); ++code) {
    const double value = type == i8 ? code / 64.0 : reference::small_float(type).decode(code);
    if (std::isfinite(value)) magnitudes.push_back(value);
  }
  return magnitudes;
}

/// Each number with the f32 before it and after it, in both signs.
Values with_neighbours(const Values& numbers) {
  Values all;
  for (const double number : numbers) {
    const auto near = static_cast<float>(number);
    for (const float value : {std::nextafter(near, 0.0F), near, std::nextafter(near, HUGE_VALF)}) {
      all.insert(all.end(), {value, -value});
    }
  }
  return all;
}

/// A type's values, and the ties between them.
Values boundaries_of(DataType type) {
  const Values magnitudes = magnitudes_of(type);
  Values boundaries = magnitudes;
  for (std::size_t i = 1; i < magnitudes.size(); ++i)
    boundaries.push_back((magnitudes[i - 1] + magnitudes[i]) / 2);
  return boundaries;
}

/// Each block starts with `first`, and takes `per_block` of the values or as many as it can.
void quantize_on_every_path(const QuantizeDescriptor& kind, DataType type, const Values& values,
                            double first, int64_t per_block, Tensors inputs = {}) {
  for (const Path& path : paths) {
    const int64_t taken = std::min(per_block, path.block - 1);
    const QuantizeDescriptor d = path.descriptor(kind, type, std::ssize(values) / taken);
    Values laid_out(static_cast<std::size_t>(d.x.element_count()));
    for (int64_t i = 0; i < std::ssize(values); ++i) {
      laid_out[i / taken * path.block] = first;
      laid_out[i / taken * path.block + 1 + i % taken] = values[i];
    }
    inputs.insert_or_assign("x", Tensor(d.x, laid_out));
    path.run(d, inputs);
  }
}

/// With the greatest element in each block, the scale is 1 for all that the element type can hold.
void quantize_unscaled(const QuantizeDescriptor& kind, DataType type, const Values& values) {
  quantize_on_every_path(kind, type, values, magnitudes_of(kind.y.data_type()).back(), 16);
}

TEST(QuantizationExhaustive, EverySixteenBitInput) {
  for (const DataType type : {f16, bf16}) {
    // The zeros keep infinity and the NaNs out of the blocks of the finite values.
    Values values = magnitudes_of(type);
    const std::size_t finite = values.size();
    for (std::size_t i = 0; i < finite; ++i) values.push_back(-values[i]);
    values.resize(values.size() + 16);
    values.insert(values.end(), {inf, -inf, nan});
    for (const QuantizeDescriptor& kind : kinds()) quantize_unscaled(kind, type, values);
  }
}

// E2M1 is made from pairs of bf16 without widening them, so the scale's exponent matters too.
TEST(QuantizationExhaustive, Bfloat16ToFp4UnderTheLeastAndGreatestScales) {
  const Values magnitudes = magnitudes_of(bf16);
  constexpr int64_t binade = 128;
  for (const int64_t binades : {1, 2, 3, 4, 5, 6, 20, 253, 254, 255}) {
    const auto end = magnitudes.begin() + binades * binade;
    Values values;
    for (auto at = end - std::min<int64_t>(binades, 7) * binade; at != end; ++at)
      values.insert(values.end(), {*at, -*at});
    for (const ScaleRounding rounding : {ScaleRounding::floor, ScaleRounding::ceil}) {
      QuantizeDescriptor kind{.format = BlockFormat::mxfp4};
      kind.rounding = rounding;
      quantize_on_every_path(kind, bf16, values, end[-1], 16);
    }
  }
}

// A tensor scale near 1 moves each tie by one bit of the product, which a bf16 or an f16 would
// lose.
TEST(QuantizationExhaustive, EveryBitOfAProductBreaksAnNvfp4Tie) {
  const QuantizeDescriptor kind{.format = BlockFormat::nvfp4, .tensor_scale = wanted};
  Values values;
  for (const double boundary : boundaries_of(e2m1))
    values.insert(values.end(), {boundary, -boundary});
  for (int bit = -23; bit <= -6; ++bit) {
    for (const double scale : {1 - std::exp2(bit), 1 + std::exp2(bit)})
      quantize_on_every_path(kind, bf16, values, 6, 16,
                             {{"tensor_scale", filled({f32, {1}}, scale)}});
  }
}

TEST(QuantizationExhaustive, EverySixteenBitPatternThatIsNotFinite) {
  for (const DataType type : {f16, bf16}) {
    const auto finite = std::ssize(magnitudes_of(type));
    for (const QuantizeDescriptor& kind : kinds()) {
      for (const Path& path : paths) {
        const QuantizeDescriptor d = path.descriptor(kind, type, 2 * (0x8000 - finite));
        Tensor x = filled(d.x, 1);
        for (int64_t block = 0; block < 2 * (0x8000 - finite); ++block) {
          const int64_t column = block % 8 * path.block + block % 11;
          reference::write(x.bytes.data(), block / 8 * d.x.strides()[0] + column * d.x.strides()[1],
                           static_cast<std::uint16_t>(finite + block / 2 + block % 2 * 0x8000));
        }
        path.run(d, {{"x", x}});
      }
    }
  }
}

TEST(QuantizationExhaustive, EveryBoundaryBetweenElements) {
  for (QuantizeDescriptor kind : kinds()) {
    // Under this rule, a value just above the greatest saturates.
    if (kind.scale.data_type() == e8m0) kind.rounding = ScaleRounding::floor;
    quantize_unscaled(kind, f32, with_neighbours(boundaries_of(kind.y.data_type())));
  }
}

TEST(QuantizationExhaustive, EveryBoundaryBetweenScales) {
  for (QuantizeDescriptor kind : kinds()) {
    const Values magnitudes = magnitudes_of(kind.y.data_type());
    const double max_value = magnitudes.back();
    const double half_step = (max_value - magnitudes[magnitudes.size() - 2]) / 2;
    const double binade = std::exp2(std::ilogb(max_value));
    Values amaxes;
    for (int exponent = -149; exponent < 128; ++exponent) {
      for (const double significand : {1.0, max_value / binade, 2 - half_step / binade})
        amaxes.push_back(std::ldexp(significand, exponent));
    }
    for (const double scale : boundaries_of(e4m3)) amaxes.push_back(max_value * scale);
    amaxes.push_back(std::numeric_limits<float>::max());
    amaxes = with_neighbours(amaxes);

    const auto run = [&] { quantize_on_every_path(kind, f32, amaxes, 0, 1); };
    if (kind.scale.data_type() == e8m0) {
      for (const ScaleRounding rounding : roundings) {
        kind.rounding = rounding;
        run();
      }
    } else {
      run();
      kind.power_of_two_scale = kind.scale.data_type() == f32;
      if (kind.power_of_two_scale) run();
    }
  }
}

/// 256 scales: every byte, or f32 of every exponent.
Tensor every_scale(const TensorDescriptor& shape) {
  Tensor scales(shape);
  scales.elements().for_all([&](int64_t position, const auto& at) {
    const auto number = static_cast<std::uint32_t>(position % 256);
    if (shape.data_type() == f32) {
      reference::write(scales.bytes.data(), at[0], number << 23 | (number % 5) * 0x19999A);
    } else {
      scales.bytes[at[0]] = static_cast<std::uint8_t>(number);
    }
  });
  return scales;
}

/// Each run of 256 blocks has the next few codes, so that every code meets every scale.
Tensor every_code(const TensorDescriptor& shape, int64_t block) {
  const int bits = bits_of(shape.data_type());
  Tensor codes(shape);
  std::ranges::fill(codes.bytes, 0);
  codes.elements().for_each(0, shape.element_count(), [&](int64_t position, const auto& at) {
    const int64_t code = position / (256 * block) * block + position % block;
    for (int bit = 0; bit < bits; ++bit) {
      const int64_t place = at[0] * bits + bit;
      codes.bytes[place / 8] |= static_cast<std::uint8_t>((code >> bit & 1) << place % 8);
    }
  });
  return codes;
}

TEST(QuantizationExhaustive, EveryCodeUnderEveryScale) {
  for (const QuantizeDescriptor& kind : kinds()) {
    for (const Path& path : paths) {
      const int64_t runs = (1 << bits_of(kind.y.data_type())) / path.block + 1;
      for (const DataType type : {f16, bf16, f32}) {
        const DequantizeDescriptor d = reverse_of(path.descriptor(kind, type, 256 * runs));
        path.run(d, {{"x", every_code(d.x, path.block)}, {"scale", every_scale(d.scale)}});
      }
    }
  }
}

}  // namespace
}  // namespace kernels::tests
