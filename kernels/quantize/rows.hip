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

/// Where one of a lane's pieces lies.
struct Piece {
  /// Its elements; fewer than 8 at the end of a row, and none beyond.
  int count;
  bool starts_block;
  int64_t value;
  int64_t code;
  int64_t scale;
};

template <class Element>
KERNELS_DEVICE void find_pieces(const BlockRows& shape, int64_t block,
                                Piece (&pieces)[pieces_per_lane]) {
  const int thread = platform::thread_index();
  const int lane = thread & ((1 << shape.lanes_log2) - 1);
  const int64_t group = block * (block_threads >> shape.lanes_log2) + (thread >> shape.lanes_log2);
  const Division<int64_t> stretch = shape.stretches_per_row.divide(group);
  const int64_t row = stretch.quotient;
  const int64_t length = row < shape.rows ? shape.length : 0;
  const int64_t value = shape.value_offset(row);
  const int64_t code = shape.code_offset(row);
  const int64_t scale = shape.scale_offset(row);
  KERNELS_UNROLL
  for (int p = 0; p < pieces_per_lane; ++p) {
    const int64_t n = ((stretch.remainder * pieces_per_lane + p) << shape.lanes_log2) + lane;
    const int64_t rest = length - n * piece_elements;
    pieces[p] = {.count = static_cast<int>(std::clamp<int64_t>(rest, 0, int64_t{piece_elements})),
                 .starts_block = rest > 0 && lane % lanes_per_block == 0,
                 .value = value + n * piece_elements * shape.value_stride,
                 .code = code + n * Element::bits,
                 .scale = scale + (n >> 2) * shape.scale_stride};
  }
  static_assert(lanes_per_block == 1 << 2);
}

/// The wide values of a piece: one pack, or two of f32.
template <class T>
struct Values {
  static constexpr int width = 16 / sizeof(T);
  static constexpr int pack_count = piece_elements / width;
  using Packed = Pack<T, width>;

  Packed packs[pack_count];

  KERNELS_DEVICE float operator[](int i) const { return widen<float>(packs[i / width][i % width]); }

  KERNELS_DEVICE void load(const BlockRows& shape, const Piece& piece, const T* values) {
    KERNELS_UNROLL
    for (int p = 0; p < pack_count; ++p) {
      const int first = p * width;
      if (shape.values_aligned && piece.count == piece_elements) {
        packs[p] = Packed::template load<Use::last>(values + piece.value + first);
      } else if (piece.count > first) {
        packs[p] = Packed::gather(values + piece.value + first * shape.value_stride,
                                  shape.value_stride, piece.count - first, T{});
      } else {
        packs[p] = {};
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
      if (shape.values_aligned && piece.count == piece_elements) {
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
  if (scale == nan_scale) return Codes<Element>::filled(uint8_t{Element::invalid_code});
  const float inverse = inverse_scale_value(scale);
  Codes<Element> codes{};
  KERNELS_UNROLL
  for (int i = 0; i < piece_elements; i += 2) {
    const int bit = i * Element::bits;
    codes.words[bit / 32] |= encode_pair<Element>(values[i] * inverse, values[i + 1] * inverse)
                             << bit % 32;
  }
  return codes;
}

template <class T, class Element>
__global__ void __launch_bounds__(block_threads)
    quantize_rows(KERNELS_PARAMETER EncodeArgs args, platform::Grid grid) {
  Piece pieces[pieces_per_lane];
  find_pieces<Element>(args.shape, grid.block(), pieces);
  Values<T> values[pieces_per_lane];
  KERNELS_UNROLL
  for (int p = 0; p < pieces_per_lane; ++p) {
    values[p].load(args.shape, pieces[p], static_cast<const T*>(args.values));
  }

  const uint32_t addend = rounding_addend<Element>(args.rounding);
  KERNELS_UNROLL
  for (int p = 0; p < pieces_per_lane; ++p) {
    const Piece& piece = pieces[p];
    const uint32_t scale = scale_byte<Element>(block_peak_bits(values[p]), addend);
    const Codes<Element> codes = encode<Element>(values[p], scale);
    if (args.shape.codes_aligned && piece.count == piece_elements) {
      codes.template store<Use::last>(args.codes + piece.code);
    } else if (piece.count > 0) {
      codes.scatter(args.codes + piece.code, 1, code_bytes<Element>(piece));
    }
    if (piece.starts_block) args.scales[piece.scale] = static_cast<uint8_t>(scale);
  }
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
  Piece pieces[pieces_per_lane];
  find_pieces<Element>(args.shape, grid.block(), pieces);
  Codes<Element> codes[pieces_per_lane] = {};
  uint32_t scales[pieces_per_lane] = {};
  KERNELS_UNROLL
  for (int p = 0; p < pieces_per_lane; ++p) {
    const Piece& piece = pieces[p];
    if (piece.count == 0) continue;
    const uint8_t* from = args.codes + piece.code;
    codes[p] = args.shape.codes_aligned && piece.count == piece_elements
                   ? Codes<Element>::template load<Use::last>(from)
                   : Codes<Element>::gather(from, 1, code_bytes<Element>(piece), 0);
    scales[p] = args.scales[piece.scale];
  }

  const float limit = greatest_finite<T>();
  KERNELS_UNROLL
  for (int p = 0; p < pieces_per_lane; ++p) {
    const float scale = scale_value(scales[p]);
    Values<T>::store(args.shape, pieces[p], static_cast<T*>(args.values), [&](int i) {
      const int bit = i * Element::bits;
      const float element = Element::decode(codes[p].words[bit / 32] >> bit % 32);
      const float value = element * scale;
      return std::fabs(value) > limit && is_finite(element) ? std::copysign(limit, value) : value;
    });
  }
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
