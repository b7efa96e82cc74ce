// Two strided tensors share a bit where a + sum(i * stride) = b + sum(j * stride) for some indices
// i and j. With b's indices counted from their ends, that is one bounded Diophantine equation:
//
//   sum(index * stride, over the dims of both) = the distance from a's first bit to b's last
#include "src/core/aliasing.hpp"

#include "src/core/errors.hpp"

#include <algorithm>
#include <vector>

namespace kernels::detail {
namespace {

/// Offsets count bits, for the 4- and 6-bit types, and so can pass 2^64.
using Bits = __int128_t;

/// Stands for any of 0, stride, ..., last * stride.
struct Term {
  Bits stride;
  Bits last;
};

Bits address_of(const Buffer& buffer) { return reinterpret_cast<std::uintptr_t>(buffer.data); }

void append_terms(const Buffer& buffer, std::vector<Term>& terms) {
  const TensorDescriptor* tensor = buffer.tensor;
  const Bits element_bits =
      tensor != nullptr ? Bits{bits_of(tensor->data_type())} : Bits{buffer.bytes} * 8;
  terms.push_back({1, element_bits - 1});
  for (int d = 0; tensor != nullptr && d < tensor->rank(); ++d) {
    if (tensor->dims()[d] > 1 && tensor->strides()[d] > 0)
      terms.push_back({tensor->strides()[d] * element_bits, tensor->dims()[d] - 1});
  }
}

Bits greatest_sum(std::span<const Term> terms) {
  Bits sum = 0;
  for (const Term& term : terms) sum += term.stride * term.last;
  return sum;
}

/// By rising stride. A term whose steps a smaller one can fill becomes a part of that one.
std::vector<Term> coalesced(std::vector<Term> terms) {
  std::ranges::sort(terms, {}, &Term::stride);
  std::vector<Term> fewer = {terms.front()};
  for (const Term& term : std::span(terms).subspan(1)) {
    Term& smaller = fewer.back();
    const Bits ratio = term.stride / smaller.stride;
    if (term.stride % smaller.stride == 0 && ratio <= smaller.last + 1) {
      smaller.last += ratio * term.last;
    } else {
      fewer.push_back(term);
    }
  }
  return fewer;
}

/// A depth-first search from the greatest stride. Views of one tensor take a few steps for each
/// dim. Strides that use up `steps_left` count as overlapping.
// NOLINTNEXTLINE(misc-no-recursion): one level for each term
bool can_sum_to(std::span<const Term> terms, Bits target, int& steps_left) {
  if (terms.empty()) return target == 0;
  const Term& greatest = terms.back();
  const std::span<const Term> others = terms.first(terms.size() - 1);
  const Bits reach = greatest_sum(others);
  for (Bits index = std::min(greatest.last, target / greatest.stride);
       index >= 0 && target - index * greatest.stride <= reach; --index) {
    if (--steps_left < 0) return true;
    if (can_sum_to(others, target - index * greatest.stride, steps_left)) return true;
  }
  return false;
}

bool overlap(const Buffer& a, const Buffer& b) {
  if (a.bytes == 0 || b.bytes == 0 || address_of(a) + a.bytes <= address_of(b) ||
      address_of(b) + b.bytes <= address_of(a)) {
    return false;
  }
  std::vector<Term> terms;
  append_terms(b, terms);
  const Bits distance = (address_of(b) - address_of(a)) * 8 + greatest_sum(terms);
  append_terms(a, terms);
  int steps_left = 1 << 16;
  return can_sum_to(coalesced(terms), distance, steps_left);
}

bool may_run_in_place(const Buffer& a, const Buffer& b) {
  return a.in_place != InPlace::never && a.in_place == b.in_place && a.access != b.access &&
         a.tensor != nullptr && b.tensor != nullptr;
}

bool coincide(const Buffer& a, const Buffer& b) {
  if (a.data != b.data || a.tensor->data_type() != b.tensor->data_type() ||
      a.tensor->dims() != b.tensor->dims()) {
    return false;
  }
  for (int d = 0; d < a.tensor->rank(); ++d) {
    if (a.tensor->dims()[d] > 1 && a.tensor->strides()[d] != b.tensor->strides()[d]) return false;
  }
  return true;
}

}  // namespace

Buffer buffer_of(const TensorDescriptor& tensor, const void* data) {
  return {.name = {}, .data = data, .bytes = tensor.size_bytes(), .tensor = &tensor};
}

Buffer buffer_of(const SeqTensorDescriptor& tensor, const void* data) {
  // Only the table on the device says where packed memory ends, so its first byte stands for it.
  const std::size_t bytes = tensor.size_bytes();
  const bool packed = tensor.memory() == SeqMemory::packed;
  return {.name = {}, .data = data, .bytes = packed ? std::min<std::size_t>(bytes, 1) : bytes};
}

Buffer buffer_of(Workspace workspace) {
  return {.name = "the workspace",
          .data = workspace.data,
          .bytes = workspace.bytes,
          .access = Access::write};
}

void check_no_aliasing(const Buffer& a, const Buffer& b) {
  if (a.access == Access::read && b.access == Access::read) return;
  const bool in_place = may_run_in_place(a, b);
  if ((in_place && coincide(a, b)) || !overlap(a, b)) return;
  refuse(StatusCode::invalid_value, a.name, " and ", b.name, " overlap in memory",
         in_place ? ", which they may only with the same pointer, type, dims and strides"
                  : ", so one would overwrite the other");
}

void check_no_aliasing(std::span<const Buffer> buffers) {
  for (std::size_t second = 1; second < buffers.size(); ++second) {
    for (const Buffer& first : buffers.first(second)) check_no_aliasing(first, buffers[second]);
  }
}

}  // namespace kernels::detail
