#pragma once

#include <kernels/export.hpp>
#include <kernels/status.hpp>
#include <kernels/tensor.hpp>

#include <cstddef>
#include <cstdint>
#include <optional>
#include <string>
#include <vector>

namespace kernels {

enum class KERNELS_API SeqMemory {
  padded,  ///< Every sample has room for the maximum length.
  packed,  ///< Only the steps that exist are stored.
};

/// A batch of sequences of vectors, each sample with its own length.
///
/// The lengths held here serve validation and the counts. Kernels read theirs from the device, as
/// `device_table()` lays them out, so one plan serves every batch that fits `lens`.
class KERNELS_API SeqTensorDescriptor {
 public:
  SeqTensorDescriptor() = default;
  /// `lens` is [batch, maximum length, vector dims...], of rank 3 or more.
  ///
  /// `layout` lists the dims from slowest to fastest; empty means 0, 1, 2, ... Packed memory needs
  /// batch and time as its two slowest: {0, 1, ...} is batch-major and {1, 0, ...} time-major.
  SeqTensorDescriptor(DataType type, Dims lens, std::vector<int> layout = {},
                      SeqMemory memory = SeqMemory::padded);

  DataType data_type() const { return type_; }
  const Dims& lens() const { return lens_; }
  const std::vector<int>& layout() const { return layout_; }
  SeqMemory memory() const { return memory_; }
  /// Empty when every sample has the maximum length.
  const std::vector<std::int32_t>& lengths() const { return lengths_; }
  std::optional<std::int64_t> uid() const { return uid_; }
  const std::string& name() const { return name_; }

  /// One length per sample, from 0 to the maximum. In packed time-major memory none may exceed
  /// the one before it.
  SeqTensorDescriptor& set_lengths(std::vector<std::int32_t> lengths);
  SeqTensorDescriptor& set_uid(std::int64_t uid);
  SeqTensorDescriptor& set_name(std::string name);

  std::int64_t sequence_count() const;
  std::int64_t max_length() const;
  /// The sum of the samples' lengths, padded or not.
  std::int64_t total_length() const;
  /// The bytes to allocate for these lengths.
  std::size_t size_bytes() const;

  /// The array to upload for `execute`, or why the descriptor is invalid.
  ///
  /// - padded: each sample's length;
  /// - packed batch-major: the count of vectors before each sample, and then the total;
  /// - packed time-major: the count of vectors before each time step, and then the total.
  Result<std::vector<std::int32_t>> device_table() const;

 private:
  DataType type_ = DataType::unset;
  Dims lens_;
  std::vector<int> layout_;
  SeqMemory memory_ = SeqMemory::padded;
  std::vector<std::int32_t> lengths_;
  std::optional<std::int64_t> uid_;
  std::string name_;
};

KERNELS_API bool operator==(const SeqTensorDescriptor& a, const SeqTensorDescriptor& b);
inline bool operator!=(const SeqTensorDescriptor& a, const SeqTensorDescriptor& b) {
  return !(a == b);
}

}  // namespace kernels
