// Joins a fold to the type of x's elements.
#pragma once

#include "kernels/reduce/folds/fold.hpp"

#include <algorithm>
#include <cstdint>
#include <type_traits>

namespace kernels::detail::reduce {

/// An i8, a u8 or a bool. The three share their kernels, and FoldOptions tells them apart.
using Byte = std::uint8_t;

template <class T>
inline constexpr DataType type_of = DataType::unset;
template <>
inline constexpr DataType type_of<Half> = DataType::f16;
template <>
inline constexpr DataType type_of<BFloat16> = DataType::bf16;
template <>
inline constexpr DataType type_of<float> = DataType::f32;
template <>
inline constexpr DataType type_of<double> = DataType::f64;
template <>
inline constexpr DataType type_of<Byte> = DataType::u8;
template <>
inline constexpr DataType type_of<std::int32_t> = DataType::i32;
template <>
inline constexpr DataType type_of<int64_t> = DataType::i64;

template <class T, class Fold>
inline constexpr Variant variant_of{type_of<T>, type_of<typename Fold::Real>, Fold::kind};

template <class T, class Fold>
class TypedFold : public Fold {
 public:
  using Real = typename Fold::Real;

  KERNELS_DEVICE explicit TypedFold(const FoldOptions& options)
      : Fold(options),
        sign_bit_(options.bytes_are_signed ? 0x80 : 0),
        greatest_byte_(options.bytes_are_bool ? 1 : 0xFF) {}

  KERNELS_DEVICE Real value_of(T element) const {
    if constexpr (std::is_same_v<T, Byte>) {
      return static_cast<Real>(std::min(element ^ sign_bit_, greatest_byte_) - sign_bit_);
    } else {
      return widen<Real>(element);
    }
  }

  /// The element that is nearest to the fold's neutral value.
  KERNELS_DEVICE T padding() const {
    if constexpr (std::is_same_v<T, Byte>) {
      const auto least = static_cast<Real>(-sign_bit_);
      return static_cast<Byte>(static_cast<int>(std::clamp(this->neutral(), least, least + 0xFF)));
    } else {
      return narrow<T>(this->neutral());
    }
  }

 private:
  int sign_bit_;
  int greatest_byte_;
};

}  // namespace kernels::detail::reduce
