// Takes each output's elements to an accumulator, in the order of their indices.
#include "src/reduce/fields.hpp"
#include "src/reference/accumulators.hpp"
#include "src/reference/loops.hpp"
#include "src/reference/run.hpp"
#include "src/reference/values.hpp"

#include <algorithm>
#include <vector>

namespace kernels::reference {
namespace {

/// Calls `visit(empty)` with the mode's accumulator.
template <class Descriptor, class Visit>
void with_accumulator(const Descriptor& d, const Visit& visit) {
  if (detail::selects(d.mode)) return visit(Selection(d.mode, d.nan));
  if (d.compute_type == DataType::i64) return visit(ModularArithmetic(d.mode));
  if (detail::multiplies(d.mode)) return visit(Multiplication(d.mode));
  if (d.mode == ReduceMode::logsumexp) return visit(Exponentials());
  if (d.mode == ReduceMode::variance) return visit(Moments(d.correction));
  visit(Summation(d.mode));
}

/// Arithmetic in f64 first rounds an i64 to that type.
template <class Descriptor>
long double element(const Descriptor& d, const void* x, int64_t offset) {
  const bool is_exact = d.compute_type == DataType::i64 || detail::selects(d.mode);
  if (d.x.data_type() == DataType::i64 && is_exact) return read<int64_t>(x, offset);
  return load(d.x.data_type(), x, offset);
}

/// The strides of the indices or of the mean, and zeros without either.
template <class Descriptor>
Dims second_strides(const Descriptor& d) {
  const OptionalTensor& second = d.indices ? d.indices : d.mean;
  return second ? second->strides() : Dims(d.y.dims().size());
}

template <class Descriptor, class Accumulator>
void finish(const Descriptor& d, const typename Descriptor::Arguments& arguments,
            const Accumulator& accumulator, int64_t count, int64_t y_offset,
            int64_t second_offset) {
  if constexpr (requires { accumulator.index(); }) {
    if (d.indices) {
      store(d.indices->data_type(), arguments.indices, second_offset,
            static_cast<double>(accumulator.index()));
    }
  } else if constexpr (requires { accumulator.mean(); }) {
    if (d.mean) {
      store(d.mean->data_type(), arguments.mean, second_offset,
            static_cast<double>(accumulator.mean()));
    }
  }
  if (d.indices_only) return;
  long double value = arguments.alpha * accumulator.result(count);
  if (arguments.beta != 0)
    value +=
        arguments.beta * static_cast<long double>(load(d.y.data_type(), arguments.y, y_offset));
  if (d.y.data_type() == DataType::i64)
    return write(arguments.y, y_offset, saturated<int64_t>(value));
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

template <class Accumulator>
void reduce(const ReductionDescriptor& d, const ReductionArguments& arguments,
            const Accumulator& empty) {
  const Dims second = second_strides(d);
  Space<3> kept;
  Space<1> reduced;
  for (int dim = 0; dim < d.x.rank(); ++dim) {
    if (d.y.dims()[dim] == 1) {
      reduced.add(d.x.dims()[dim], {d.x.strides()[dim]});
    } else {
      kept.add(d.x.dims()[dim], {d.x.strides()[dim], d.y.strides()[dim], second[dim]});
    }
  }
  const auto accumulate = [&](int64_t origin, int64_t begin, int64_t end) {
    Accumulator accumulator = empty;
    reduced.for_each(begin, end, [&](int64_t index, const auto& at) {
      accumulator.add(element(d, arguments.x, origin + at[0]), index);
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

template <class Accumulator>
void reduce(const SeqReductionDescriptor& d, const SeqReductionArguments& arguments,
            const Accumulator& empty) {
  if (d.y.element_count() == 0) return;
  const Dims strides = detail::at_full_length(d).x.strides();
  const Dims second = second_strides(d);
  Space<3> vector;
  for (std::size_t dim = 2; dim < strides.size(); ++dim) {
    vector.add(d.x.lens()[dim], {strides[dim], d.y.strides()[dim], second[dim]});
  }

  const auto reduce_sample = [&](int64_t sample) {
    const std::vector<int64_t> steps = steps_of(d.x, strides, arguments.table, sample);
    vector.for_each(0, vector.size(), [&](int64_t /*position*/, const auto& at) {
      Accumulator accumulator = empty;
      for (int64_t t = 0; t < std::ssize(steps); ++t) {
        accumulator.add(element(d, arguments.x, steps[t] + at[0]), t);
      }
      finish(d, arguments, accumulator, std::ssize(steps), sample * d.y.strides()[0] + at[1],
             sample * second[0] + at[2]);
    });
  };
  in_parallel(d.x.sequence_count(), grain / (vector.size() * d.x.max_length() + 1),
              [&](int64_t begin, int64_t end) {
                for (int64_t sample = begin; sample < end; ++sample) reduce_sample(sample);
              });
}

}  // namespace

template <>
void compute(const ReductionDescriptor& d, const ReductionArguments& arguments) {
  with_accumulator(d, [&](const auto& empty) { reduce(d, arguments, empty); });
}

template <>
void compute(const SeqReductionDescriptor& d, const SeqReductionArguments& arguments) {
  with_accumulator(d, [&](const auto& empty) { reduce(d, arguments, empty); });
}

template Status run(const ReductionDescriptor&, const ReductionArguments&);
template Status run(const SeqReductionDescriptor&, const SeqReductionArguments&);

}  // namespace kernels::reference
