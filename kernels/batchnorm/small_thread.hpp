// One thread of a small kernel: its elements, and sums over the threads that share its channel.
// small.hpp draws the mapping.
#pragma once

#include "kernels/batchnorm/accessor.hpp"
#include "kernels/batchnorm/small.hpp"

#include <algorithm>

namespace kernels::detail::batchnorm {

template <class T, int Run>
class SmallThread {
 public:
  static constexpr int count = small_thread_positions(Run);
  using Values = FloatPack<count>;

  /// A thread's elements as they were loaded. Nothing waits for them before `floats()`.
  struct Loaded {
    Pack<T, Run> runs[count / Run];

    KERNELS_DEVICE Values floats() const {
      Values values;
      KERNELS_UNROLL
      for (int i = 0; i < count; ++i) values[i] = widen<float>(runs[i / Run][i % Run]);
      return values;
    }
  };

  KERNELS_DEVICE SmallThread(const SmallConfig& config, int tile)
      : config_(config),
        slots_(block_threads >> config.tile_channels_log2),
        slot_shift_(config.channels_last ? config.tile_channels_log2 : 0),
        slot_(thread_index() >> slot_shift_ & (slots_ - 1)) {
    const int channel_shift = config.channels_last ? 0
                                                   : std::countr_zero(unsigned{block_threads}) -
                                                         config.tile_channels_log2;
    column_ = thread_index() >> channel_shift & ((1 << config.tile_channels_log2) - 1);
    const int channel = (tile << config.tile_channels_log2) + column_;
    valid_ = channel < config.channels;
    channel_ = std::min(channel, config.channels - 1);
  }

  /// The threads that are left over in the last tile repeat its last channel, and write nothing.
  KERNELS_DEVICE bool is_valid() const { return valid_; }
  KERNELS_DEVICE int channel() const { return channel_; }
  /// The channel's index within the tile.
  KERNELS_DEVICE int column() const { return column_; }
  KERNELS_DEVICE int slot() const { return slot_; }
  KERNELS_DEVICE int slots() const { return slots_; }

  /// The positions of each channel that a split has.
  KERNELS_DEVICE int positions_in(int split) const {
    return std::min(config_.positions - first_of(split), slots_ * count);
  }

  /// Whether the thread has an i-th element. One that it has not is loaded from the last position.
  KERNELS_DEVICE bool has(int split, int i) const {
    return platform::opaque(position_of(split, i / Run)) < config_.positions;
  }

  /// Any one element of the split, and the same for all of the channel's threads.
  KERNELS_DEVICE T load_first(const SmallTensorRef& tensor, int split) const {
    return *address(tensor, first_of(split));
  }

  KERNELS_DEVICE Loaded load(const SmallTensorRef& tensor, int split) const {
    Loaded loaded;
    const auto load_each = [&](const auto& load_run) KERNELS_INLINE_LAMBDA {
      KERNELS_UNROLL
      for (int r = 0; r < count / Run; ++r) {
        loaded.runs[r] = load_run(address(tensor, clamped_position_of(split, r)));
      }
    };
    if (Run == 1 || tensor.by_vectors) {
      load_each([](const T* run) { return Pack<T, Run>::template load<CacheHint::keep>(run); });
    } else {
      load_each([&](const T* run) {
        return Pack<T, Run>::gather(run, tensor.position_stride, Run, T{});
      });
    }
    return loaded;
  }

  /// An element that the thread has not must be computed like any other, as it is written to the
  /// last position too. That spares a branch for each.
  KERNELS_DEVICE void store(const SmallTensorRef& tensor, int split, const Values& values) const {
    if (!valid_) return;
    const auto store_each = [&](const auto& store_run) KERNELS_INLINE_LAMBDA {
      KERNELS_UNROLL
      for (int r = 0; r < count / Run; ++r) {
        store_run(Pack<T, Run>::rounded([&](int j) { return values[r * Run + j]; }),
                  address(tensor, clamped_position_of(split, r)));
      }
    };
    if (Run == 1 || tensor.by_vectors) {
      store_each([](const auto& pack, T* run) { pack.template store<CacheHint::keep>(run); });
    } else {
      store_each([&](const auto& pack, T* run) { pack.scatter(run, tensor.position_stride, Run); });
    }
  }

  /// Gives each of the channel's threads the sum over all of them, with the same bits. The whole
  /// block must call it, and two calls with one `Count` need a barrier between them.
  template <int Count>
  KERNELS_DEVICE FloatPack<Count> all_reduce(FloatPack<Count> mine) const {
    const int wave = platform::wave_size();
    // The bits of a thread's index that are its slot end here.
    const int end = slots_ << slot_shift_;
    KERNELS_NO_UNROLL
    for (int mask = 1 << slot_shift_; mask < std::min(end, wave); mask *= 2)
      mine += shuffle_xor(mine, mask);

    auto* table = shared_array<FloatPack<Count>, block_threads>();
    table[thread_index()] = mine;
    __syncthreads();
    const FloatPack<Count>* first = table + (thread_index() & ~((end - 1) & -wave));
    return tree_reduce<block_threads / 32>(
        [&](int i) { return i == 0 || i * wave < end ? first[i * wave] : FloatPack<Count>{}; },
        [](FloatPack<Count> a, const FloatPack<Count>& b) {
          a += b;
          return a;
        });
  }

 private:
  KERNELS_DEVICE int first_of(int split) const { return split * slots_ * count; }

  /// Where the thread's r-th run begins.
  KERNELS_DEVICE int position_of(int split, int r) const {
    return first_of(split) + (r * slots_ + slot_) * Run;
  }

  KERNELS_DEVICE int clamped_position_of(int split, int r) const {
    return std::min(position_of(split, r), config_.positions - Run);
  }

  KERNELS_DEVICE T* address(const SmallTensorRef& tensor, int position) const {
    const auto wraps = static_cast<unsigned>(config_.inner_positions.divide(position).quotient);
    return static_cast<T*>(tensor.base) +
           (static_cast<unsigned>(channel_) * tensor.channel_stride +
            static_cast<unsigned>(position) * tensor.position_stride + wraps * tensor.wrap_stride);
  }

  const SmallConfig& config_;
  int slots_;
  int slot_shift_;
  int slot_;
  int column_;
  int channel_;
  bool valid_;
};

}  // namespace kernels::detail::batchnorm
