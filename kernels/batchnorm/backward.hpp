// The gradients. A block folds x and dy, agrees on the sums with the rest of its team, and writes
// dx from what it still holds of them. A third input is the residual, or y.
#pragma once

#include "kernels/batchnorm/activations.hpp"
#include "kernels/batchnorm/channel.hpp"
#include "kernels/batchnorm/moments.hpp"
#include "kernels/batchnorm/team.hpp"

namespace kernels::detail::batchnorm {

/// The lean kernels take only saved statistics, which are f32.
template <class Share>
using BackwardChannel = Channel<Share::grade, is_lean(Share::grade)>;

template <class Share>
struct Terms {
  Values<Share::width> g;
  /// x - mean.
  Values<Share::width> deviation;
};

template <class Share, class Batch, class With>
KERNELS_DEVICE Terms<Share> terms_at(const Job& job, const Batch& batch, int step, const With& with,
                                     const Affine (&affine)[Share::channels]) {
  Terms<Share> terms{batch.read(1, step), batch.read(0, step)};
  Values<Share::width> z;
  KERNELS_UNROLL
  for (int j = 0; j < Share::width; ++j) {
    const Affine& mine = affine[j % Share::channels];
    terms.deviation[j] -= mine.mean;
    z[j] = mine.of_deviation(terms.deviation[j]);
  }
  if constexpr (!is_lean(Share::grade)) {
    if (job.reads_y) {
      z = batch.read(2, step);
    } else if (job.input_count > 2) {
      z += batch.read(2, step);
    }
  }
  with([&](const auto& activation) KERNELS_INLINE_LAMBDA {
    KERNELS_UNROLL
    for (int j = 0; j < Share::width; ++j) terms.g[j] = activation.gradient(terms.g[j], z[j]);
  });
  return terms;
}

/// `prepare()` fills in `affine`. The seats' leaders get the result.
template <class Share, class Source, class Prepare>
KERNELS_DEVICE GradientSums fold_gradients(const Args& args, const Share& share, const Seat& seat,
                                           const Source& source, const Prepare& prepare,
                                           const Affine (&affine)[Share::channels]) {
  constexpr int channels = Share::channels;
  LongSum g[channels];
  LongSum g_deviation[channels];
  source.fold(prepare, [&](const auto& batch) KERNELS_INLINE_LAMBDA {
    for_each_activated<Share::grade>(
        args.job.curve, batch, [&](int step, const auto& with) KERNELS_INLINE_LAMBDA {
          Terms<Share> terms = terms_at<Share>(args.job, batch, step, with, affine);
          if (share.needs_mask(step)) [[unlikely]] {
            const Mask mask = share.mask(platform::opaque(step));
            KERNELS_UNROLL
            for (int j = 0; j < Share::width; ++j) {
              if (!mask.has(j)) terms.g[j] = terms.deviation[j] = 0;
            }
          }
          KERNELS_UNROLL
          for (int c = 0; c < channels; ++c) {
            g[c].recent += tree_sum<Share::depth>([&](int i) { return terms.g[c + i]; });
            g_deviation[c].recent += tree_sum<Share::depth>(
                [&](int i) { return terms.g[c + i] * terms.deviation[c + i]; });
          }
        });
    if (!settles_after(batch.first)) return;
    KERNELS_UNROLL
    for (int c = 0; c < channels; ++c) {
      g[c].settle();
      g_deviation[c].settle();
    }
  });

  GradientSums sums[channels];
  KERNELS_UNROLL
  for (int c = 0; c < channels; ++c) sums[c] = {g[c].times(1), g_deviation[c].times(1)};
  return merge_lanes<Source::hold>(args.sweep.ring, share, seat, sums);
}

/// `prepare()` fills in `affine` where that is still to do. A seat's leader calls
/// `correction_of_seat()`.
template <class Share, class Source, class Prepare, class CorrectionOfSeat>
KERNELS_DEVICE void write_dx(const Job& job, const Share& share, const Seat& seat,
                             const Source& source, const Prepare& prepare,
                             const Affine (&affine)[Share::channels],
                             const CorrectionOfSeat& correction_of_seat) {
  constexpr bool lean = is_lean(Share::grade);
  const Mover<Share> dx(job, job.out, share);
  Correction correction[Share::channels] = {};
  const auto prepare_both = [&]() KERNELS_INLINE_LAMBDA {
    prepare();
    if (!job.frozen) spread(share, seat, correction_of_seat, correction);
  };
  source.apply(prepare_both, [&](const auto& batch) KERNELS_INLINE_LAMBDA {
    for_each_activated<Share::grade>(
        job.curve, batch, [&](int step, const auto& with) KERNELS_INLINE_LAMBDA {
          Terms<Share> terms = terms_at<Share>(job, batch, step, with, affine);
          if (!lean && job.dresidual.base != nullptr)
            Mover<Share>(job, job.dresidual, share).write(step, terms.g);
          if (lean || !job.frozen) {
            KERNELS_UNROLL
            for (int j = 0; j < Share::width; ++j) {
              const Correction& mine = correction[j % Share::channels];
              terms.g[j] = std::fma(-mine.tilt, terms.deviation[j], terms.g[j] - mine.shift);
            }
          }
          KERNELS_UNROLL
          for (int j = 0; j < Share::width; ++j) terms.g[j] *= affine[j % Share::channels].gain;
          dx.write(step, terms.g);
        });
  });
}

template <class Share>
KERNELS_DEVICE void spread_affine(const Job& job, const Share& share, const Seat& seat,
                                  const Given& given, Affine (&affine)[Share::channels]) {
  const BackwardChannel<Share> channel(job, seat.index);
  spread(
      share, seat, [&] { return channel.affine_of(channel.statistics_of(given), given); }, affine);
}

template <class Share, Hold hold>
__global__ void __launch_bounds__(block_threads, bound_of<Share>(Pass::input_gradient, hold))
    input_gradient(KERNELS_PARAMETER Args passed, platform::Grid grid) {
  // A lean kernel is short, and gains from loading its parameters early.
  const Args& args = is_lean(Share::grade) ? passed : platform::parameters(passed);
  const Member member = member_of(args.sweep, grid.block());
  const Share share(args.sweep, member);
  const Seat seat = seat_in(args.sweep.slices, member.slice);
  const BackwardChannel<Share> channel(args.job, seat.index);
  platform::grid_dependency_wait();

  const Given given = seat.leads() ? channel.fetch() : Given{};
  const Totals totals = seat.leads() && !args.job.frozen ? channel.totals() : Totals{};
  Affine affine[Share::channels] = {};
  const auto prepare = [&]() KERNELS_INLINE_LAMBDA {
    spread_affine(args.job, share, seat, given, affine);
  };
  using Source = std::conditional_t<is_lean(Share::grade), Glance<Share, 2>,
                                    SourceOf<hold, Share, max_inputs>>;
  write_dx(args.job, share, seat, Source(args, share), prepare, affine, [&] {
    const Totals loaded = platform::opaque(totals);
    return correction_of(static_cast<float>(loaded.count), static_cast<float>(loaded.first),
                         static_cast<float>(loaded.second), channel.statistics_of(given).inv_std);
  });
}

template <class Share, Hold hold>
__global__ void __launch_bounds__(block_threads, bound_of<Share>(Pass::fold_gradients, hold))
    backward(KERNELS_PARAMETER Args passed, platform::Grid grid) {
  const auto& args = platform::parameters(passed);
  using Source = SourceOf<hold, Share, max_inputs>;
  const Job& job = args.job;
  const Member member = member_of(args.sweep, grid.block());
  const Seat seat = seat_in(args.sweep.slices, member.slice);
  const BackwardChannel<Share> channel(job, seat.index);
  if (!args.sweep.board.waits) platform::grid_dependency_wait();
  if (args.followed) platform::launch_dependents();

  Given given = seat.leads() ? channel.fetch() : Given{};
  // Larger teams are given their statistics by an earlier pass.
  if constexpr (!is_lean(Share::grade)) {
    if (job.mean.base == nullptr) {
      const Statistics own =
          channel.statistics_of(stream_moments<hold>(args, Share(args.sweep, member), seat));
      given.mean = bits_in(own.mean);
      given.spread = bits_in(own.inv_std);
    }
  }
  Affine affine[Share::channels] = {};
  const Folded<GradientSums> folded = fold_slice<GradientSums, can_wait(Share::grade, hold)>(
      args.sweep, member, [&](const Member& owner, const Seat& its_seat) KERNELS_INLINE_LAMBDA {
        const Args& afresh = platform::parameters(passed);
        const Share share(afresh.sweep, owner);
        const auto prepare = [&]() KERNELS_INLINE_LAMBDA {
          Given its = given;
          if (owner.slice != member.slice && its_seat.leads())
            its = BackwardChannel<Share>(afresh.job, its_seat.index).fetch();
          spread_affine(afresh.job, share, its_seat, its, affine);
        };
        return fold_gradients(afresh, share, its_seat, Source(afresh, share), prepare, affine);
      });
  if (!folded.known) return;
  const float inv_std = channel.statistics_of(given).inv_std;
  if (records(member, seat)) channel.record(folded.total, inv_std);
  if (job.out.base == nullptr) return;

  const Share share(args.sweep, member);
  const auto prepare = [&]() KERNELS_INLINE_LAMBDA {
    // Without a ring, the registers are too few to keep them through the merge.
    if (hold != Hold::ring || !folded.held) spread_affine(job, share, seat, given, affine);
  };
  write_dx(job, share, seat, Source(args, share, folded.held), prepare, affine, [&] {
    return correction_of(static_cast<float>(job.count), folded.total.g,
                         folded.total.g_deviation * inv_std, inv_std);
  });
}

/// Reads x and dy once, and waits for no other block.
template <class Share>
__global__ void __launch_bounds__(block_threads, 1)
    backward_in_registers(KERNELS_PARAMETER Args passed, platform::Grid grid) {
  if constexpr (platform::accumulation_packs > 0) {
    const auto& args = platform::parameters(passed);
    const Job& job = args.job;
    const Member member = member_of(args.sweep, grid.block());
    const Share share(args.sweep, member);
    const Seat seat = seat_in(args.sweep.slices, member.slice);
    const BackwardChannel<Share> channel(job, seat.index);
    platform::grid_dependency_wait();

    const Given given = seat.leads() ? channel.fetch() : Given{};
    const Hoard<Share, 2> inputs(job, share);
    Affine affine[Share::channels] = {};
    spread_affine(job, share, seat, given, affine);
    const GradientSums sums = fold_gradients(args, share, seat, inputs, [] {}, affine);
    const float inv_std = channel.statistics_of(given).inv_std;
    if (seat.leads()) channel.record(sums, inv_std);
    write_dx(
        job, share, seat, inputs, [] {}, affine,
        [&] {
          return correction_of(static_cast<float>(job.count), sums.g, sums.g_deviation * inv_std,
                               inv_std);
        });
  }
}

}  // namespace kernels::detail::batchnorm
