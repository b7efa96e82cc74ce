// How the blocks of a team come by their slice's totals, without ending the kernel.
//
// Each member posts its partials on a cleared board. Every 64-bit word is its own flag, so there is
// no fence and no counter. In a small team every member merges all partials. In a large one a few
// merge a group of channels each, and post the totals.
//
// Nothing promises that a team's blocks run at the same time. So a block looks for a post only so
// often, and then computes it itself, in the owner's order and so with the same bits.
//
// That holds in place too. A member overwrites its input only after all partials are posted, and a
// helper's post never replaces a word. So what a helper makes of overwritten input is dropped.
#pragma once

#include "kernels/batchnorm/seats.hpp"

#include <bit>
#include <cstdint>

namespace kernels::detail::batchnorm {

/// Two NaNs. A partial that begins with this very NaN is posted with another.
inline constexpr std::uint64_t blank = ~std::uint64_t{0};
KERNELS_DEVICE bool is_blank(std::uint64_t word) {
  return static_cast<uint32_t>(word) == static_cast<uint32_t>(blank);
}

inline constexpr int nobody = -1;

template <class Partial>
class Team {
 public:
  /// A merge at the seats' leaders, which counts only if nothing was missing.
  struct Collected {
    Partial merged;
    int missing;
  };

  KERNELS_DEVICE Team(const Sweep& sweep, const Member& member)
      : sweep_(sweep), board_(sweep.board), member_(member), looks_left_(sweep.board.wait_limit) {}

  // Ranks number a team's blocks.

  KERNELS_DEVICE int rank_of(const Member& member) const {
    return (has_laps() ? member.slice * sweep_.shares.members.divisor() : 0) + member.index;
  }

  KERNELS_DEVICE Member member_at(int rank) const {
    const auto [slice, index] = sweep_.shares.members.divide(rank);
    return {has_laps() ? slice : member_.slice, index};
  }

  KERNELS_DEVICE Seat seat_in_group(int group) const {
    const int within = thread_index() >> board_.sharing_log2;
    const int column = group * board_.group_channels + within;
    const int64_t index = int64_t{number()} * board_.channels + column;
    const bool taken = within < board_.group_channels && column < board_.channels &&
                       index < sweep_.slices.channels;
    return {column, column, index, 0, taken, 1 << board_.sharing_log2};
  }

  KERNELS_DEVICE void post_partial(const Member& owner, const Seat& seat,
                                   const Partial& partial) const {
    post(owner.index * sweep_.slices.laps + seat.lap, seat, partial,
         rank_of(owner) != rank_of(member_));
  }

  KERNELS_DEVICE void post_total(const Seat& seat, const Partial& total) const {
    post(board_.rows, seat, total, false);
  }

  /// What is missing is a rank.
  KERNELS_DEVICE Collected merge_partials(const Seat& seat) {
    open_lottery();
    const Partial total = merge_at<Partial>(
        seat, board_.rows, [&](int first, int apart, Partial(&batch)[merge_batch]) {
          const int row = await(seat, first, apart, board_.rows, batch);
          if (row == nobody) return;

          const Slices& slices = sweep_.slices;
          const int lap = row % slices.laps;
          const int slice =
              slices.slice_channels.divide(lap * board_.channels + seat.column).quotient;
          enter_lottery(rank_of({slice, row / slices.laps}));
        });
    return {total, draw_lottery()};
  }

  /// What is missing is a group.
  KERNELS_DEVICE Collected read_totals(const Seat& seat) {
    open_lottery();
    Partial total[1] = {};
    if (seat.leads() && await(seat, board_.rows, 0, board_.rows + 1, total) != nobody) {
      enter_lottery(seat.column / board_.group_channels);
    }
    return {total[0], draw_lottery()};
  }

 private:
  static constexpr int word_count = sizeof(Partial) / sizeof(blank);
  static constexpr unsigned no_lot = ~0U;

  struct Words {
    std::uint64_t at[word_count];
  };

  KERNELS_DEVICE bool has_laps() const { return sweep_.slices.laps > 1; }
  KERNELS_DEVICE int number() const { return has_laps() ? 0 : member_.slice; }

  KERNELS_DEVICE std::uint64_t* row_at(int row, const Seat& seat) const {
    return board_.words +
           ((number() * (board_.rows + 1) + row) * word_count * board_.channels + seat.column);
  }

  KERNELS_DEVICE void post(int row, const Seat& seat, const Partial& partial, bool helping) const {
    if (!seat.leads()) return;
    const auto words = std::bit_cast<Words>(partial);
    std::uint64_t* at = row_at(row, seat);
    KERNELS_UNROLL
    for (int w = 0; w < word_count; ++w, at += board_.channels) {
      const std::uint64_t word = words.at[w] - (is_blank(words.at[w]) ? 1 : 0);
      if (helping) {
        platform::atomic_cas(at, blank, word);
      } else {
        platform::store_relaxed(at, word);
      }
    }
  }

  /// Reads the rows `apart` from `first` on, as far as `end`. Gives one that never came.
  template <int Count>
  KERNELS_DEVICE int await(const Seat& seat, int first, int apart, int end,
                           Partial (&batch)[Count]) {
    const std::uint64_t* start = row_at(first, seat);
    const int line = board_.channels;
    for (;; platform::backoff()) {
      Words words[Count] = {};
      KERNELS_UNROLL
      for (int i = 0; i < Count; ++i) {
        if (first + i * apart >= end) continue;
        KERNELS_UNROLL
        for (int w = 0; w < word_count; ++w)
          words[i].at[w] = platform::load_relaxed(start + (i * apart * word_count + w) * line);
      }
      int missing = nobody;
      KERNELS_UNROLL
      for (int i = 0; i < Count; ++i) {
        batch[i] = std::bit_cast<Partial>(words[i]);
        if (is_blank(words[i].at[0]) || is_blank(words[i].at[word_count - 1]))
          missing = first + i * apart;
      }
      if (missing == nobody || looks_left_ == 0) return missing;
      --looks_left_;
    }
  }

  // The threads agree on one of those who are missing: the least lot wins. Each member has lots of
  // its own, so that helpers take different work.

  static KERNELS_DEVICE unsigned* least_lot() { return shared_array<unsigned, 1>(); }

  static KERNELS_DEVICE void open_lottery() {
    __syncthreads();
    if (thread_index() == 0) *least_lot() = no_lot;
    __syncthreads();
  }

  KERNELS_DEVICE void enter_lottery(int missing) const {
    const auto mine = static_cast<unsigned>(missing);
    const unsigned mixed =
        (mine * 0x9E3779B1U ^ static_cast<unsigned>(rank_of(member_)) * 0x85EBCA6BU) * 0xC2B2AE35U;
    atomicMin(least_lot(), mixed / 2 / max_members * max_members + mine);
  }

  KERNELS_DEVICE int draw_lottery() {
    __syncthreads();
    if (*least_lot() == no_lot) return nobody;
    looks_left_ = 0;
    return static_cast<int>(*least_lot() % max_members);
  }

  const Sweep& sweep_;
  const Board& board_;
  Member member_;
  int looks_left_;
};

template <class Partial>
struct Folded {
  /// At the seats' leaders.
  Partial total;
  /// False where a later kernel merges.
  bool known;
  /// Whether the ring still holds the block's own share.
  bool held;
};

/// `fold(member, seat)` gives a share's partials to its seats' leaders.
template <class Partial, bool CanWait, class Fold>
KERNELS_DEVICE Folded<Partial> fold_slice(const Sweep& sweep, const Member& member,
                                          const Fold& fold) {
  Team<Partial> team(sweep, member);
  const int rank = team.rank_of(member);
  const bool direct = sweep.board.groups.divisor() == 1 && sweep.slices.laps == 1;
  // What the block must still do: fold a rank's share, and then merge a group.
  int share = rank;
  int group = direct ? 0 : (rank < sweep.board.groups.divisor() ? rank : nobody);
  bool held = true;
  for (;;) {
    if (!CanWait || share != nobody) {
      const Member owner = team.member_at(share);
      const Seat seat = seat_in(sweep.slices, owner.slice);
      const Partial partial = fold(owner, seat);
      if (sweep.is_lone()) return {partial, true, true};
      // Only the board depends on the kernel that clears it, which has followed all earlier work.
      if (sweep.board.waits) platform::grid_dependency_wait();
      team.post_partial(owner, seat, partial);
      if (!CanWait || !sweep.board.waits) return {partial, false, true};
      held = share == rank;
    }
    if (group != nobody) {
      const Seat merger = team.seat_in_group(group);
      const auto [total, missing] = team.merge_partials(merger);
      share = missing;
      if (missing != nobody) continue;
      if (direct) return {total, true, held};
      team.post_total(merger, total);
    }
    const auto [total, missing] = team.read_totals(seat_in(sweep.slices, member.slice));
    if (missing == nobody) return {total, true, held};
    share = nobody;
    group = missing;
  }
}

/// One thread in the grid for each channel.
KERNELS_DEVICE bool records(const Member& member, const Seat& seat) {
  return member.index == 0 && seat.lap == 0 && seat.leads();
}

}  // namespace kernels::detail::batchnorm
