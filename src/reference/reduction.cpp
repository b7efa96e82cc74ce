// Sums and products are kept in long double, whose range holds the square of any double.
#include "src/reduce/fields.hpp"
#include "src/reference/loops.hpp"
#include "src/reference/run.hpp"
#include "src/reference/values.hpp"

#include <algorithm>
#include <cmath>
#include <vector>

namespace kernels::reference {
namespace {

/// The result so far, of values that arrive in the order of their indices.
class Accumulator {
 public:
  Accumulator(ReduceMode mode, NanPolicy nan) : mode_(mode), nan_(nan) {}

  void add(double value, int64_t index) {
    switch (mode_) {
      case ReduceMode::min:
      case ReduceMode::max: return offer(value, index);
      case ReduceMode::amax: return offer(std::fabs(value), index);
      case ReduceMode::mul: return multiply(value, 0);
      case ReduceMode::mul_no_zeros: return multiply(value == 0 ? 1 : value, 0);
      case ReduceMode::norm1: sum_ += std::fabs(value); return;
      case ReduceMode::norm2: sum_ += static_cast<long double>(value) * value; return;
      case ReduceMode::unset:
      case ReduceMode::add:
      case ReduceMode::avg: sum_ += value;
    }
  }

  void append(const Accumulator& later) {
    sum_ += later.sum_;
    multiply(later.fraction_, later.exponent_);
    if (later.index_ >= 0) offer(later.best_, later.index_);
  }

  long double result(int64_t count) const {
    switch (mode_) {
      case ReduceMode::min: return index_ < 0 ? HUGE_VAL : best_;
      case ReduceMode::max: return index_ < 0 ? -HUGE_VAL : best_;
      case ReduceMode::amax: return index_ < 0 ? 0 : best_;
      case ReduceMode::mul:
      case ReduceMode::mul_no_zeros:
        return std::ldexp(fraction_,
                          static_cast<int>(std::clamp<int64_t>(exponent_, -10000, 10000)));
      case ReduceMode::norm2: return std::sqrt(sum_);
      case ReduceMode::avg: return sum_ / static_cast<long double>(count);
      case ReduceMode::unset:
      case ReduceMode::add:
      case ReduceMode::norm1: break;
    }
    return sum_;
  }

  int64_t index() const { return std::max<int64_t>(index_, 0); }

 private:
  void offer(double value, int64_t index) {
    if (std::isnan(best_) || (std::isnan(value) && nan_ == NanPolicy::ignore)) return;
    const bool better = mode_ == ReduceMode::min ? value < best_ : value > best_;
    if (index_ >= 0 && !better && !std::isnan(value)) return;
    best_ = value;
    index_ = index;
  }

  void multiply(long double factor, int64_t exponent) {
    fraction_ *= factor;
    exponent_ += exponent;
    const long double size = std::fabs(fraction_);
    if (!std::isfinite(size) || size == 0 || (size > 0x1p-500L && size < 0x1p500L)) return;
    int excess = 0;
    fraction_ = std::frexp(fraction_, &excess);
    exponent_ += excess;
  }

  ReduceMode mode_;
  NanPolicy nan_;
  long double sum_ = 0;
  long double fraction_ = 1;
  int64_t exponent_ = 0;
  double best_ = 0;
  int64_t index_ = -1;
};

template <class Descriptor>
void finish(const Descriptor& d, const typename Descriptor::Arguments& arguments,
            const Accumulator& accumulator, int64_t count, int64_t y_offset, int64_t index_offset) {
  if (d.indices) {
    store(d.indices->data_type(), arguments.indices, index_offset,
          static_cast<double>(accumulator.index()));
  }
  if (d.indices_only) return;
  long double value = arguments.alpha * accumulator.result(count);
  if (arguments.beta != 0)
    value +=
        arguments.beta * static_cast<long double>(load(d.y.data_type(), arguments.y, y_offset));
  store(d.y.data_type(), arguments.y, y_offset, static_cast<double>(value));
}

/// The offsets in x of one sample's steps.
std::vector<int64_t> steps_of(const SeqTensorDescriptor& x, const Dims& strides,
                              const std::int32_t* table, int64_t sample) {
  const int64_t batch = x.sequence_count();
  const int64_t most = x.max_length();
  const auto entry = [&](int64_t i) { return std::clamp<int64_t>(table[i], 0, batch * most); };
  const bool packed = x.memory() == SeqMemory::packed;
  const int64_t vector = strides[x.layout()[1]];

  std::vector<int64_t> offsets;
  for (int64_t t = 0; t < most; ++t) {
    if (!packed) {
      if (t >= table[sample]) break;
      offsets.push_back(sample * strides[0] + t * strides[1]);
    } else if (x.layout()[0] == 0) {
      if (entry(sample) + t >= entry(sample + 1)) break;
      offsets.push_back((entry(sample) + t) * vector);
    } else {
      if (entry(t) + sample >= entry(t + 1)) break;
      offsets.push_back((entry(t) + sample) * vector);
    }
  }
  return offsets;
}

}  // namespace

template <>
void compute(const ReductionDescriptor& d, const ReductionArguments& arguments) {
  Space<3> kept;
  Space<1> reduced;
  for (int dim = 0; dim < d.x.rank(); ++dim) {
    if (d.y.dims()[dim] == 1) {
      reduced.add(d.x.dims()[dim], {d.x.strides()[dim]});
    } else {
      kept.add(d.x.dims()[dim],
               {d.x.strides()[dim], d.y.strides()[dim], d.indices ? d.indices->strides()[dim] : 0});
    }
  }
  const Accumulator empty(d.mode, d.nan);
  const auto accumulate = [&](int64_t origin, int64_t begin, int64_t end) {
    Accumulator accumulator = empty;
    reduced.for_each(begin, end, [&](int64_t index, const auto& at) {
      accumulator.add(load(d.x.data_type(), arguments.x, origin + at[0]), index);
    });
    return accumulator;
  };

  // Threads share the outputs, or where each is large, its elements.
  const int64_t reduce_size = reduced.size();
  if (reduce_size <= 16 * grain) {
    kept.for_all(
        [&](int64_t /*output*/, const auto& at) {
          finish(d, arguments, accumulate(at[0], 0, reduce_size), reduce_size, at[1], at[2]);
        },
        reduce_size / 16);
    return;
  }
  kept.for_each(0, kept.size(), [&](int64_t /*output*/, const auto& at) {
    std::vector<Accumulator> parts(static_cast<std::size_t>(reduce_size / grain + 1), empty);
    in_parallel(reduce_size, grain, [&](int64_t begin, int64_t end) {
      parts[begin / grain] = accumulate(at[0], begin, end);
    });
    Accumulator whole = empty;
    for (const Accumulator& part : parts) whole.append(part);
    finish(d, arguments, whole, reduce_size, at[1], at[2]);
  });
}

template <>
void compute(const SeqReductionDescriptor& d, const SeqReductionArguments& arguments) {
  if (d.y.element_count() == 0) return;
  const Dims strides = detail::at_full_length(d).x.strides();
  const Dims index_strides = d.indices ? d.indices->strides() : Dims(strides.size());
  Space<3> vector;
  for (std::size_t dim = 2; dim < strides.size(); ++dim) {
    vector.add(d.x.lens()[dim], {strides[dim], d.y.strides()[dim], index_strides[dim]});
  }

  const auto reduce_sample = [&](int64_t sample) {
    const std::vector<int64_t> steps = steps_of(d.x, strides, arguments.table, sample);
    vector.for_each(0, vector.size(), [&](int64_t /*position*/, const auto& at) {
      Accumulator accumulator(d.mode, d.nan);
      for (int64_t t = 0; t < std::ssize(steps); ++t) {
        accumulator.add(load(d.x.data_type(), arguments.x, steps[t] + at[0]), t);
      }
      finish(d, arguments, accumulator, std::ssize(steps), sample * d.y.strides()[0] + at[1],
             sample * index_strides[0] + at[2]);
    });
  };
  in_parallel(d.x.sequence_count(), grain / (vector.size() * d.x.max_length() + 1),
              [&](int64_t begin, int64_t end) {
                for (int64_t sample = begin; sample < end; ++sample) reduce_sample(sample);
              });
}

template Status run(const ReductionDescriptor&, const ReductionArguments&);
template Status run(const SeqReductionDescriptor&, const SeqReductionArguments&);

}  // namespace kernels::reference
