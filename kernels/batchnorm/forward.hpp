// Inference and training. Inference reads x and writes y. Training folds x, agrees on the
// statistics with the rest of its team, and writes y from what it still holds of x. The residual is
// read once.
#pragma once

#include "kernels/batchnorm/activations.hpp"
#include "kernels/batchnorm/channel.hpp"
#include "kernels/batchnorm/moments.hpp"
#include "kernels/batchnorm/team.hpp"

namespace kernels::detail::batchnorm {

/// A seat's leader calls `affine_of_seat()`.
template <class Share, class AnySeat, class Source, class AffineOfSeat>
KERNELS_DEVICE void write_y(const Job& job, const Share& share, const AnySeat& seat,
                            const Source& source, const AffineOfSeat& affine_of_seat) {
  const Mover<Share> y(job, job.out, share);
  Affine affine[Share::channels] = {};
  const auto prepare = [&]() KERNELS_INLINE_LAMBDA { spread(share, seat, affine_of_seat, affine); };
  source.apply(prepare, [&](const auto& batch) KERNELS_INLINE_LAMBDA {
    for_each_activated<Share::grade>(job.curve, batch,
                                     [&](int step, const auto& with) KERNELS_INLINE_LAMBDA {
                                       auto z = batch.read(0, step);
                                       KERNELS_UNROLL
                                       for (int j = 0; j < Share::width; ++j) {
                                         const Affine& mine = affine[j % Share::channels];
                                         z[j] = mine.of_deviation(z[j] - mine.mean);
                                       }
                                       if constexpr (!is_lean(Share::grade)) {
                                         if (job.input_count > 1) z += batch.read(1, step);
                                       }
                                       with([&](const auto& activation) KERNELS_INLINE_LAMBDA {
                                         KERNELS_UNROLL
                                         for (float& value : z.at) value = activation.value(value);
                                       });
                                       y.write(step, z);
                                     });
  });
}

template <class Share, Hold hold>
__global__ void __launch_bounds__(block_threads, bound_of<Share>(Pass::normalize, hold))
    normalize(KERNELS_PARAMETER Args passed, platform::Grid grid) {
  // A lean kernel is short, and gains from loading its parameters early.
  const Args& args = is_lean(Share::grade) ? passed : platform::parameters(passed);
  const Member member = member_of(args.sweep, grid.block());
  const Share share(args.sweep, member);
  const auto seat = applying_seat_in<Share>(args.sweep.slices, member.slice);
  const Channel<Share::grade> channel(args.job, seat.index);
  platform::grid_dependency_wait();
  const Given given = seat.leads() ? channel.fetch() : Given{};
  using Source =
      std::conditional_t<is_lean(Share::grade), Glance<Share, 1>, SourceOf<hold, Share, 2, 1>>;
  write_y(args.job, share, seat, Source(args, share),
          [&] { return channel.affine_of(channel.statistics_of(given), given); });
}

template <class Share, Hold hold>
__global__ void __launch_bounds__(block_threads, bound_of<Share>(Pass::fold_moments, hold))
    train(KERNELS_PARAMETER Args passed, platform::Grid grid) {
  const auto& args = platform::parameters(passed);
  const Member member = member_of(args.sweep, grid.block());
  const Seat seat = seat_in(args.sweep.slices, member.slice);
  const Channel<Share::grade> channel(args.job, seat.index);
  if (!args.sweep.board.waits) platform::grid_dependency_wait();
  if (args.followed) platform::launch_dependents();

  const Given given = seat.leads() ? channel.fetch() : Given{};
  const Folded<Moments> folded = fold_slice<Moments, can_wait(Share::grade, hold)>(
      args.sweep, member, [&](const Member& owner, const Seat& its_seat) KERNELS_INLINE_LAMBDA {
        return stream_moments<hold>(args, Share(args.sweep, owner), its_seat);
      });
  if (!folded.known) return;
  if (args.job.out.base != nullptr) {
    const Share share(args.sweep, member);
    write_y(args.job, share, seat, SourceOf<hold, Share, 2, 1>(args, share, folded.held),
            [&] { return channel.affine_of(channel.statistics_of(folded.total), given); });
  }
  if (records(member, seat)) channel.record(folded.total);
}

/// Reads x once, and waits for no other block.
template <class Share>
__global__ void __launch_bounds__(block_threads, 1)
    train_in_registers(KERNELS_PARAMETER Args passed, platform::Grid grid) {
  if constexpr (platform::accumulation_packs > 0) {
    const auto& args = platform::parameters(passed);
    const Member member = member_of(args.sweep, grid.block());
    const Share share(args.sweep, member);
    const Seat seat = seat_in(args.sweep.slices, member.slice);
    const Channel<Share::grade> channel(args.job, seat.index);
    platform::grid_dependency_wait();

    const Given given = seat.leads() ? channel.fetch() : Given{};
    const Hoard<Share, 1> x(args.job, share);
    const Moments moments = fold_moments(args, share, seat, x);
    write_y(args.job, share, seat, x,
            [&] { return channel.affine_of(channel.statistics_of(moments), given); });
    if (seat.leads()) channel.record(moments);
  }
}

}  // namespace kernels::detail::batchnorm
