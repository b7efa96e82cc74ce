// The batchnorm kernels, over either traversal: channels first is rows, channels last is columns.
//
// Inference reads x and writes y. Training reads x twice, and backward reads x and dy twice: once
// for the sums of each channel, and once to apply them.
#pragma once

#include "kernels/batchnorm/sweeps.hpp"
#include "kernels/common/partials.hpp"

#include <array>
#include <cstddef>

namespace kernels::detail::batchnorm {

template <class Shape>
struct Args {
  Shape shape;
  Job job;
};

template <class Walk>
KERNELS_DEVICE void fill_affine(const Walk& walk, const Job& job) {
  walk.for_each_output([&](int slot, int64_t channel) {
    table_of<Affine>()[slot] = affine_of(job, channel, given_statistics(job, channel));
  });
}

template <class Walk>
KERNELS_DEVICE void whole_backward(const Walk& walk, const Job& job) {
  float* inv_std = table_of<float>();
  const auto use = [&](int slot, int64_t channel, const Statistics& statistics) {
    table_of<Affine>()[slot] = affine_of(job, channel, statistics);
    inv_std[slot] = statistics.inv_std;
  };
  if (job.mean == nullptr) {
    sweep_moments(walk, job, [&](int slot, int64_t channel, const Moments& moments) {
      use(slot, channel, finish_moments(job, channel, moments));
    });
  } else {
    walk.for_each_output(
        [&](int slot, int64_t channel) { use(slot, channel, given_statistics(job, channel)); });
  }
  sweep_gradient_sums(walk, job, [&](int slot, int64_t channel, const GradientSums& sums) {
    write_gradients(job, channel, inv_std[slot], sums);
    table_of<Correction>()[slot] = correction_of(job, inv_std[slot], sums);
  });
  sweep_input_gradient(walk, job);
}

template <class Walk, Pass pass>
__global__ void __launch_bounds__(block_threads, resident_blocks(pass, Walk::outputs))
    batchnorm(KERNELS_PARAMETER Args<typename Walk::Shape> args, platform::Grid grid) {
  const Job& job = args.job;
  const Walk walk(args.shape, grid.block());
  const auto keep = [&](int /*slot*/, int64_t channel, const auto& partial) {
    keep_partial(job.partials, walk.split(), channel, partial);
  };
  platform::follow_previous_kernel();

  if constexpr (pass == Pass::moments) {
    sweep_moments(walk, job, keep);
  } else if constexpr (pass == Pass::normalize) {
    fill_affine(walk, job);
    sweep_normalize(walk, job);
  } else if constexpr (pass == Pass::gradient_sums) {
    fill_affine(walk, job);
    sweep_gradient_sums(walk, job, keep);
  } else if constexpr (pass == Pass::input_gradient) {
    fill_affine(walk, job);
    walk.for_each_output([&](int slot, int64_t channel) {
      table_of<Correction>()[slot] = correction_of(job, job.inv_std[channel], job.sums[channel]);
    });
    sweep_input_gradient(walk, job);
  } else if constexpr (pass == Pass::whole_training) {
    sweep_moments(walk, job, [&](int slot, int64_t channel, const Moments& moments) {
      table_of<Affine>()[slot] = affine_of(job, channel, finish_moments(job, channel, moments));
    });
    sweep_normalize(walk, job);
  } else {
    whole_backward(walk, job);
  }
}

template <template <class> class WalkOf, class Shape>
void launch_pass(Pass pass, DataType type, const Shape& shape, const Job& job, void* stream) {
  with_float_type(type, [&](auto element) {
    using Walk = WalkOf<decltype(element)>;
    // In the order of Pass.
    const std::array kernels = {
        batchnorm<Walk, Pass::moments>,        batchnorm<Walk, Pass::normalize>,
        batchnorm<Walk, Pass::gradient_sums>,  batchnorm<Walk, Pass::input_gradient>,
        batchnorm<Walk, Pass::whole_training>, batchnorm<Walk, Pass::whole_backward>};
    platform::launch(kernels[static_cast<std::size_t>(pass)],
                     {.blocks = shape.partition.blocks(), .stream = stream},
                     Args<Shape>{shape, job});
  });
}

}  // namespace kernels::detail::batchnorm
