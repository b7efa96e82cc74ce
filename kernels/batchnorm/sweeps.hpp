// The four sweeps that batchnorm is made of, over either traversal. An output is a channel.
#pragma once

#include "kernels/batchnorm/channel.hpp"
#include "kernels/common/merge.hpp"
#include "kernels/common/pack.hpp"
#include "kernels/common/total.hpp"

#include <type_traits>

namespace kernels::detail::batchnorm {

/// Hands each channel's coefficients from the one thread that computes them to the lanes that use
/// them. It is indexed by the walk's slots.
template <class Coefficients>
KERNELS_DEVICE Coefficients* table_of() {
  return shared_array<Coefficients, max_block_channels>();
}

template <class Coefficients, class Walk>
struct PerLane {
  Coefficients of[Walk::outputs];

  /// Waits for the table to be filled.
  KERNELS_DEVICE explicit PerLane(const Walk& walk) {
    __syncthreads();
    KERNELS_UNROLL
    for (int j = 0; j < Walk::outputs; ++j) of[j] = table_of<Coefficients>()[walk.slot(j)];
  }
};

template <class Batch>
inline constexpr int size_of = std::remove_cvref_t<Batch>::size;

/// These two load a batch of x, or of x and dy. Absent elements read as 0.
template <class T, Use use>
KERNELS_DEVICE auto load_x(const Job& job) {
  return [&job](const auto& batch) KERNELS_INLINE_LAMBDA {
    return batch.template load<use>(static_cast<const T*>(job.x));
  };
}

template <class Data>
struct WithGradient {
  Data x;
  Data dy;
};

template <class T, Use use>
KERNELS_DEVICE auto load_x_and_dy(const Job& job) {
  return [&job](const auto& batch) KERNELS_INLINE_LAMBDA {
    const auto x = load_x<T, use>(job)(batch);
    return WithGradient<std::remove_const_t<decltype(x)>>{
        x, batch.template load<use>(static_cast<const T*>(job.dy))};
  };
}

/// Calls `take(slot, channel, moments)`.
template <class Walk, class Take>
KERNELS_DEVICE void sweep_moments(const Walk& walk, const Job& job, const Take& take) {
  using T = typename Walk::Element;
  int64_t count = 0;
  Deviations deviations[Walk::outputs];

  const auto add = [&](const auto& batch, const auto& x) KERNELS_INLINE_LAMBDA {
    constexpr int size = size_of<decltype(batch)>;
    const int64_t before = count;
    count += tree_sum<size>([&](int i) { return batch.has(i) ? 1 : 0; });
    if (before == 0) {
      KERNELS_UNROLL
      for (int i = 0; i < size; i += batch.per_pack) {
        KERNELS_UNROLL
        for (int j = 0; j < Walk::outputs; ++j) {
          deviations[j].anchor = batch.has(i) ? x.value(j, i) : deviations[j].anchor;
        }
      }
    }
    KERNELS_UNROLL
    for (int j = 0; j < Walk::outputs; ++j) {
      Deviations& mine = deviations[j];
      const auto deviation = [&](int i) { return batch.has(i) ? x.value(j, i) - mine.anchor : 0; };
      mine.sum += tree_sum<size>(deviation);
      mine.squares += tree_sum<size>([&](int i) { return deviation(i) * deviation(i); });
    }
    // Whenever the count gains a bit, so the anchor is the mean of at least a quarter of the
    // values.
    if ((count ^ before) > before) {
      KERNELS_UNROLL
      for (Deviations& mine : deviations) mine.recentre(static_cast<float>(count));
    }
  };
  walk.for_each_batch(load_x<T, Use::again>(job), add);

  Moments moments[Walk::outputs];
  KERNELS_UNROLL
  for (int j = 0; j < Walk::outputs; ++j)
    moments[j] = deviations[j].moments(static_cast<float>(count));
  walk.merge(moments, merge_moments, take);
}

template <class Walk>
KERNELS_DEVICE void sweep_normalize(const Walk& walk, const Job& job) {
  using T = typename Walk::Element;
  const PerLane<Affine, Walk> affine(walk);
  walk.for_each_batch(
      load_x<T, Use::last>(job), [&](const auto& batch, const auto& x) KERNELS_INLINE_LAMBDA {
        batch.store(static_cast<T*>(job.out),
                    [&](int j, int i) { return activate(job.relu, affine.of[j](x.value(j, i))); });
      });
}

/// Calls `take(slot, channel, sums)`.
template <class Walk, class Take>
KERNELS_DEVICE void sweep_gradient_sums(const Walk& walk, const Job& job, const Take& take) {
  using T = typename Walk::Element;
  const PerLane<Affine, Walk> affine(walk);
  Total<float> g_sum[Walk::outputs];
  Total<float> g_deviation_sum[Walk::outputs];

  walk.for_each_batch(load_x_and_dy<T, Use::again>(job),
                      [&](const auto& batch, const auto& data) KERNELS_INLINE_LAMBDA {
                        constexpr int size = size_of<decltype(batch)>;
                        const auto& x = data.x;
                        const auto& dy = data.dy;
                        KERNELS_UNROLL
                        for (int j = 0; j < Walk::outputs; ++j) {
                          const Affine& z = affine.of[j];
                          const auto g = [&](int i) {
                            return dy.value(j, i) * derivative(job.relu, z(x.value(j, i)));
                          };
                          g_sum[j].add(tree_sum<size>(g));
                          g_deviation_sum[j].add(tree_sum<size>(
                              [&](int i) { return g(i) * (x.value(j, i) - z.mean); }));
                        }
                      });

  GradientSums sums[Walk::outputs];
  KERNELS_UNROLL
  for (int j = 0; j < Walk::outputs; ++j) sums[j] = {g_sum[j].value(), g_deviation_sum[j].value()};
  walk.merge(sums, merge_sums, take);
}

template <class Walk>
KERNELS_DEVICE void sweep_input_gradient(const Walk& walk, const Job& job) {
  using T = typename Walk::Element;
  const PerLane<Affine, Walk> affine(walk);
  const PerLane<Correction, Walk> correction(walk);
  walk.for_each_batch(load_x_and_dy<T, Use::last>(job),
                      [&](const auto& batch, const auto& data) KERNELS_INLINE_LAMBDA {
                        const auto& x = data.x;
                        const auto& dy = data.dy;
                        batch.store(static_cast<T*>(job.out), [&](int j, int i) {
                          const Affine& z = affine.of[j];
                          const float g = dy.value(j, i) * derivative(job.relu, z(x.value(j, i)));
                          return z.gain * (g - correction.of[j].shift -
                                           correction.of[j].tilt * (x.value(j, i) - z.mean));
                        });
                      });
}

}  // namespace kernels::detail::batchnorm
