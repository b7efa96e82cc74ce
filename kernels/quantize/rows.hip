// Quantization and dequantization with blocks along the rows.
//
// A lane converts pieces of 8 elements, and four adjacent lanes make a block of 32: they agree on
// its greatest magnitude in two lane exchanges. Every byte is read or written once.
#include "kernels/common/pack.hpp"
#include "kernels/quantize/elements.hpp"
#include "kernels/quantize/launch.hpp"

#include <algorithm>
#include <cstdint>

namespace kernels::detail::quantize {
namespace {

using std::uint8_t;

/// Where a piece lies.
struct Piece {
  /// Its elements; fewer than 8 at the end of a row, and none beyond.
  int count;
  /// Whether it has all 8, contiguous and aligned, among the values and among the codes.
  bool whole_values;
  bool whole_codes;
  int64_t value;
  int64_t code;
  int64_t scale;
};

/// A lane's pieces.
template <class Element>
class Pieces {
 public:
  KERNELS_DEVICE Pieces(const BlockRows& shape, int64_t block) : shape_(shape) {
    const int thread = platform::thread_index();
    const int lane = thread & ((1 << shape.lanes_log2) - 1);
    const int64_t group =
        block * (block_threads >> shape.lanes_log2) + (thread >> shape.lanes_log2);
    const auto [row, stretch] = shape.stretches_per_row.divide(group);
    const int64_t first = (stretch * pieces_per_lane << shape.lanes_log2) + lane;
    constexpr int longest_stretch = pieces_per_lane * block_threads * piece_elements;
    rest_ = row < shape.rows ? at_most(shape.length - first * piece_elements, longest_stretch) : 0;
    value_ = shape.value_offset(row) + first * piece_elements * shape.value_stride;
    code_ = shape.code_offset(row) + first * Element::bits;
    scale_ = shape.scale_offset(row) + (first >> lanes_per_block_log2) * shape.scale_stride;
  }

  /// Calls `visit(p, piece)` for those with elements. In the first loop, which nearly all lanes
  /// take, the compiler drops every test on the piece.
  template <class Visit>
  KERNELS_DEVICE void for_each(const Visit& visit) const {
    if (shape_.values_aligned && shape_.codes_aligned &&
        elements_from(pieces_per_lane - 1) >= piece_elements) {
      KERNELS_UNROLL
      for (int p = 0; p < pieces_per_lane; ++p) visit(p, piece(p, piece_elements, true, true));
      return;
    }
    KERNELS_UNROLL
    for (int p = 0; p < pieces_per_lane; ++p) {
      const int count = std::min(elements_from(p), int{piece_elements});
      const bool full = count == piece_elements;
      if (count > 0)
        visit(p, piece(p, count, full && shape_.values_aligned, full && shape_.codes_aligned));
    }
  }

 private:
  KERNELS_DEVICE int elements_from(int p) const {
    return rest_ - (p * piece_elements << shape_.lanes_log2);
  }

  KERNELS_DEVICE Piece piece(int p, int count, bool whole_values, bool whole_codes) const {
    const int ahead = p << shape_.lanes_log2;
    return {.count = count,
            .whole_values = whole_values,
            .whole_codes = whole_codes,
            .value =
                value_ + int64_t{ahead} * piece_elements * (whole_values ? 1 : shape_.value_stride),
            .code = code_ + int64_t{ahead} * Element::bits,
            .scale = scale_ + (ahead >> lanes_per_block_log2) * shape_.scale_stride};
  }

  const BlockRows& shape_;
  int rest_;
  int64_t value_;
  int64_t code_;
  int64_t scale_;
};

/// The wide values of a piece: one pack, or two of f32.
template <class T>
struct Values {
  static constexpr int width = 16 / sizeof(T);
  static constexpr int pack_count = piece_elements / width;
  using Packed = Pack<T, width>;

  Packed packs[pack_count] = {};

  KERNELS_DEVICE float operator[](int i) const { return widen<float>(packs[i / width][i % width]); }

  KERNELS_DEVICE void load(const BlockRows& shape, const Piece& piece, const T* values) {
    KERNELS_UNROLL
    for (int p = 0; p < pack_count; ++p) {
      const int first = p * width;
      if (piece.whole_values) {
        packs[p] = Packed::template load<Use::last>(values + piece.value + first);
      } else if (piece.count > first) {
        packs[p] = Packed::gather(values + piece.value + first * shape.value_stride,
                                  shape.value_stride, piece.count - first, T{});
      }
    }
  }

  template <class Value>
  static KERNELS_DEVICE void store(const BlockRows& shape, const Piece& piece, T* values,
                                   const Value& value) {
    KERNELS_UNROLL
    for (int p = 0; p < pack_count; ++p) {
      const int first = p * width;
      const Packed pack = Packed::rounded([&](int i) { return value(first + i); });
      if (piece.whole_values) {
        pack.template store<Use::last>(values + piece.value + first);
      } else if (piece.count > first) {
        pack.scatter(values + piece.value + first * shape.value_stride, shape.value_stride,
                     piece.count - first);
      }
    }
  }
};

/// The codes of a piece, whose 8 elements take as many bytes as one has bits.
template <class Element>
using Codes = Pack<uint8_t, Element::bits>;

template <class Element>
KERNELS_DEVICE int code_bytes(const Piece& piece) {
  return (piece.count * Element::bits + 7) / 8;
}

template <class T>
KERNELS_DEVICE uint32_t block_peak_bits(const Values<T>& values) {
  float peak = std::fabs(values[0]);
  KERNELS_UNROLL
  for (int i = 1; i < piece_elements; ++i) peak = platform::max_or_nan(peak, std::fabs(values[i]));
  // Magnitudes order as their bits do, with NaN above infinity.
  uint32_t bits = bits_in(peak);
  KERNELS_UNROLL
  for (int mask = 1; mask < lanes_per_block; mask *= 2) {
    bits = std::max(bits, platform::lane_xor(bits, mask));
  }
  return bits;
}

template <class Element, class T>
KERNELS_DEVICE Codes<Element> encode(const Values<T>& values, uint32_t scale) {
  const float inverse = inverse_scale_value(scale);
  const auto scaled = [&](int i) { return values[i] * inverse; };
  Codes<Element> codes{};
  if constexpr (std::is_same_v<Element, E2M1>) {
    codes.words[0] = encode_eight_e2m1(scaled);
  } else {
    KERNELS_UNROLL
    for (int i = 0; i < piece_elements; i += 2) {
      const int bit = i * Element::bits;
      codes.words[bit / 32] |= encode_pair<Element>(scaled(i), scaled(i + 1)) << bit % 32;
    }
  }
  // A choice rather than a branch, so that the instructions of a lane's pieces can interleave.
  return scale == nan_scale ? Codes<Element>::filled(uint8_t{Element::invalid_code}) : codes;
}

template <class T, class Element>
__global__ void __launch_bounds__(block_threads)
    quantize_rows(KERNELS_PARAMETER EncodeArgs args, platform::Grid grid) {
  const Pieces<Element> pieces(args.shape, grid.block());
  const uint32_t addend = rounding_addend<Element>(args.rounding);
  platform::follow_previous_kernel();

  Values<T> values[pieces_per_lane];
  pieces.for_each([&](int p, const Piece& piece) KERNELS_INLINE_LAMBDA {
    values[p].load(args.shape, piece, static_cast<const T*>(args.values));
  });

  uint32_t scales[pieces_per_lane];
  Codes<Element> codes[pieces_per_lane];
  KERNELS_UNROLL
  for (int p = 0; p < pieces_per_lane; ++p) {
    scales[p] = scale_byte<Element>(block_peak_bits(values[p]), addend);
    codes[p] = encode<Element>(values[p], scales[p]);
  }

  const bool starts_blocks = platform::thread_index() % lanes_per_block == 0;
  pieces.for_each([&](int p, const Piece& piece) KERNELS_INLINE_LAMBDA {
    if (piece.whole_codes) {
      codes[p].template store<Use::last>(args.codes + piece.code);
    } else {
      codes[p].scatter(args.codes + piece.code, 1, code_bytes<Element>(piece));
    }
    if (starts_blocks) args.scales[piece.scale] = static_cast<uint8_t>(scales[p]);
  });
}

template <class T>
KERNELS_DEVICE float greatest_finite() {
  if constexpr (SmallFloat<T>) {
    return widen<float>(T{static_cast<std::uint16_t>(narrow<T>(infinity<float>()).bits - 1)});
  } else {
    return std::numeric_limits<float>::max();
  }
}

template <class T, class Element>
__global__ void __launch_bounds__(block_threads)
    dequantize_rows(KERNELS_PARAMETER DecodeArgs args, platform::Grid grid) {
  const Pieces<Element> pieces(args.shape, grid.block());
  platform::follow_previous_kernel();

  Codes<Element> codes[pieces_per_lane] = {};
  uint32_t scales[pieces_per_lane] = {};
  pieces.for_each([&](int p, const Piece& piece) KERNELS_INLINE_LAMBDA {
    const uint8_t* from = args.codes + piece.code;
    codes[p] = piece.whole_codes ? Codes<Element>::template load<Use::last>(from)
                                 : Codes<Element>::gather(from, 1, code_bytes<Element>(piece), 0);
    scales[p] = args.scales[piece.scale];
  });

  const float limit = greatest_finite<T>();
  pieces.for_each([&](int p, const Piece& piece) KERNELS_INLINE_LAMBDA {
    const float scale = scale_value(scales[p]);
    Values<T>::store(args.shape, piece, static_cast<T*>(args.values), [&](int i) {
      const int bit = i * Element::bits;
      const float element = Element::decode(codes[p].words[bit / 32] >> bit % 32);
      const float value = element * scale;
      return std::fabs(value) > limit && is_finite(element) ? std::copysign(limit, value) : value;
    });
  });
}

}  // namespace

void launch(const Variant& variant, const EncodeArgs& args, void* stream) {
  with_float_type(variant.value, [&](auto value) {
    with_element_type(variant.element, [&](auto element) {
      platform::launch(quantize_rows<decltype(value), decltype(element)>,
                       {.blocks = args.shape.blocks(), .stream = stream}, args);
    });
  });
}

void launch(const Variant& variant, const DecodeArgs& args, void* stream) {
  with_float_type(variant.value, [&](auto value) {
    with_element_type(variant.element, [&](auto element) {
      platform::launch(dequantize_rows<decltype(value), decltype(element)>,
                       {.blocks = args.shape.blocks(), .stream = stream}, args);
    });
  });
}

}  // namespace kernels::detail::quantize
