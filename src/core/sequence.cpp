#include <kernels/sequence.hpp>

#include "src/core/errors.hpp"
#include "src/core/names.hpp"
#include "src/core/tensors.hpp"

#include <algorithm>
#include <functional>
#include <limits>
#include <numeric>

namespace kernels {

void detail::check_tensor(std::string_view field, const SeqTensorDescriptor& tensor,
                          Access access) {
  const Dims& lens = tensor.lens();
  check_tensor(field, TensorDescriptor(tensor.data_type()).set_dim(lens), access);
  require(is_known(tensor.memory()), field, " has the memory ", tensor.memory());
  if (lens.empty()) return;

  require(lens.size() >= 3, field, " has lens ", lens,
          ", but needs a batch, a length and at least one vector dim");
  const Order& layout = tensor.layout();
  const Order all = row_major_order(static_cast<int>(lens.size()));
  require(std::is_permutation(layout.begin(), layout.end(), all.begin(), all.end()), field,
          " has the layout ", layout, ", which is not a permutation of ", all);
  const bool packed = tensor.memory() == SeqMemory::packed;
  require(!packed || layout[0] + layout[1] == 1, field, " has the layout ", layout,
          ", but packed memory needs batch and time as its slowest dims");
  require((packed ? lens[0] : 1) * lens[1] <= std::numeric_limits<std::int32_t>::max(), field,
          " has lens ", lens, ", more steps than its table of i32 can count");

  const std::vector<std::int32_t>& lengths = tensor.lengths();
  if (lengths.empty()) return;
  require(std::ssize(lengths) == lens[0], field, " has ", lengths.size(),
          " lengths for a batch of ", lens[0]);
  for (const std::int32_t length : lengths) {
    require(length >= 0 && length <= lens[1], field, " has the length ", length,
            ", which is not from 0 to ", lens[1]);
  }
  const auto rise = std::is_sorted_until(lengths.begin(), lengths.end(), std::greater{});
  require(!packed || layout[0] == 0 || rise == lengths.end(), field,
          " has lengths that rise at sample ", rise - lengths.begin(),
          ", which packed time-major memory does not allow");
}

SeqTensorDescriptor::SeqTensorDescriptor(DataType type, Dims lens, std::vector<int> layout,
                                         SeqMemory memory)
    : type_(type), lens_(std::move(lens)), layout_(std::move(layout)), memory_(memory) {
  if (layout_.empty()) layout_ = detail::row_major_order(static_cast<int>(lens_.size()));
}

SeqTensorDescriptor& SeqTensorDescriptor::set_lengths(std::vector<std::int32_t> lengths) {
  lengths_ = std::move(lengths);
  return *this;
}

SeqTensorDescriptor& SeqTensorDescriptor::set_uid(std::int64_t uid) {
  uid_ = uid;
  return *this;
}

SeqTensorDescriptor& SeqTensorDescriptor::set_name(std::string name) {
  name_ = std::move(name);
  return *this;
}

std::int64_t SeqTensorDescriptor::sequence_count() const { return lens_.empty() ? 0 : lens_[0]; }

std::int64_t SeqTensorDescriptor::max_length() const { return lens_.size() < 2 ? 0 : lens_[1]; }

std::int64_t SeqTensorDescriptor::total_length() const {
  if (!lengths_.empty()) return std::accumulate(lengths_.begin(), lengths_.end(), std::int64_t{0});
  return TensorDescriptor(type_, {sequence_count(), max_length()}).element_count();
}

std::size_t SeqTensorDescriptor::size_bytes() const {
  Dims stored = lens_;
  if (memory_ == SeqMemory::packed && stored.size() >= 2) {
    stored[0] = 1;
    stored[1] = total_length();
  }
  return TensorDescriptor(type_, stored).size_bytes();
}

Result<std::vector<std::int32_t>> SeqTensorDescriptor::device_table() const {
  return detail::guarded<Result<std::vector<std::int32_t>>>([&] {
    detail::require_set(!lens_.empty(), "lens");
    detail::check_tensor("the sequence tensor", *this, detail::Access::read);
    std::vector<std::int32_t> lengths = lengths_;
    lengths.resize(static_cast<std::size_t>(sequence_count()),
                   static_cast<std::int32_t>(max_length()));
    if (memory_ == SeqMemory::padded) return lengths;

    std::vector<std::int32_t> offsets = {0};
    if (layout_[0] == 0) {
      for (const std::int32_t length : lengths) offsets.push_back(offsets.back() + length);
      return offsets;
    }
    for (std::int64_t step = 0; step < max_length(); ++step) {
      while (!lengths.empty() && lengths.back() <= step) lengths.pop_back();
      offsets.push_back(offsets.back() + static_cast<std::int32_t>(lengths.size()));
    }
    return offsets;
  });
}

bool operator==(const SeqTensorDescriptor& a, const SeqTensorDescriptor& b) {
  return a.data_type() == b.data_type() && a.lens() == b.lens() && a.layout() == b.layout() &&
         a.memory() == b.memory() && a.lengths() == b.lengths() && a.uid() == b.uid() &&
         a.name() == b.name();
}

}  // namespace kernels
