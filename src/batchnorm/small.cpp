#include "src/batchnorm/small.hpp"

#include "src/core/axes.hpp"

#include <algorithm>
#include <bit>

namespace kernels::detail::batchnorm {
namespace {

/// Neighbouring dims that continue each other in every tensor. `dim` is the fastest of them.
struct JoinedDims {
  int dim = 0;
  int extent = 1;
};

/// The channels' dims, or the others, as the fewest axes in the output's order.
std::vector<JoinedDims> axes_of(const DataTensors& tensors, BatchnormMode mode, bool of_channels) {
  const TensorDescriptor& out = *tensors.out();
  std::vector<JoinedDims> axes;
  for (const int dim : fastest_first(out.dims(), out.strides())) {
    if (is_channel_dim(mode, dim) != of_channels) continue;
    const bool continues =
        !axes.empty() && std::ranges::all_of(tensors.descriptors, [&](const auto* tensor) {
          return tensor == nullptr ||
                 tensor->strides()[dim] == axes.back().extent * tensor->strides()[axes.back().dim];
        });
    if (!continues) axes.push_back({dim});
    axes.back().extent *= static_cast<int>(out.dims()[dim]);
  }
  return axes;
}

SmallTensorRef small_ref_of(const TensorDescriptor* tensor, const JoinedDims& channels,
                            const JoinedDims& inner, const JoinedDims& outer) {
  if (tensor == nullptr) return {};
  const auto stride_of = [&](const JoinedDims& axis) {
    return axis.extent == 1 ? 0 : static_cast<unsigned>(tensor->strides()[axis.dim]);
  };
  return {.channel_stride = stride_of(channels),
          .position_stride = stride_of(inner),
          .wrap_stride = stride_of(outer) - static_cast<unsigned>(inner.extent) * stride_of(inner),
          .by_vectors = stride_of(inner) == 1 &&
                        (stride_of(channels) | stride_of(outer)) % small_vector_run == 0};
}

int split_count_of(const SmallConfig& small, int tile_channels) {
  return ceil_div(small.positions,
                  block_threads / tile_channels * small_thread_positions(small.run));
}

/// Whether a channel's threads are enough to read all its splits' partials.
bool can_merge(const SmallConfig& small, int tile_channels) {
  return split_count_of(small, tile_channels) <=
         block_threads / tile_channels * small_thread_partials;
}

/// A tile has as many channels as one block can hold whole. With channels last a row of it must not
/// be too short, so there it may be wider, and split.
int tile_channels_of(const SmallConfig& small, int element_bytes, const Tuning& tuning) {
  const int widest =
      std::min(max_small_tile_channels,
               static_cast<int>(std::bit_ceil(static_cast<unsigned>(small.channels))));
  int channels = widest;
  while (channels > 1 && split_count_of(small, channels) > 1) channels /= 2;
  if (!small.channels_last ||
      (split_count_of(small, channels) == 1 &&
       (channels == widest || channels * element_bytes >= tuning.small_unsplit_row_bytes)))
    return channels;
  channels = std::clamp(static_cast<int>(std::bit_floor(
                            static_cast<unsigned>(tuning.small_split_row_bytes / element_bytes))),
                        1, widest);
  while (channels > 1 && !can_merge(small, channels)) channels /= 2;
  return channels;
}

}  // namespace

std::optional<SmallLaunch> small_launch(const Problem& problem, const DataTensors& tensors,
                                        BatchnormMode mode, std::size_t workspace_limit,
                                        std::optional<int> wait_limit) {
  const TensorDescriptor& out = *tensors.out();
  const auto& all = tensors.descriptors;
  const int64_t units = int64_t{problem.device.compute_units} * problem.tuning.small_percent / 100;
  if (out.element_count() == 0 ||
      out.element_count() > units * block_threads * small_thread_positions(small_vector_run) ||
      std::ranges::any_of(all, [](const auto* tensor) {
        return tensor != nullptr && tensor->size_bytes() >= launch_limit;
      }))
    return std::nullopt;
  std::vector<JoinedDims> channels = axes_of(tensors, mode, true);
  std::vector<JoinedDims> positions = axes_of(tensors, mode, false);
  if (channels.size() > 1 || positions.size() > 2) return std::nullopt;
  channels.resize(1);
  positions.resize(2);

  const auto ref_of = [&](const TensorDescriptor* tensor) {
    return small_ref_of(tensor, channels[0], positions[0], positions[1]);
  };
  SmallConfig small{.channels = channels[0].extent,
                    .positions = positions[0].extent * positions[1].extent,
                    .inner_positions = SmallDivider(positions[0].extent),
                    .channels_last = channels[0].extent > 1 && problem.data.plane() == 1,
                    .inputs = {ref_of(all[0]), ref_of(all[1]), ref_of(all[2])},
                    .out = ref_of(&out),
                    .dresidual = ref_of(all[dresidual_index])};
  if (small.out.by_vectors && positions[0].extent % small_vector_run == 0)
    small.run = small_vector_run;
  const int tile_channels = tile_channels_of(small, problem.data.element_bytes(), problem.tuning);
  small.tile_channels_log2 = std::countr_zero(static_cast<unsigned>(tile_channels));

  const int splits = split_count_of(small, tile_channels);
  LaunchConfig config{
      .tiling = {.channels = small.channels,
                 .tiles = SmallDivider(ceil_div(small.channels, tile_channels)),
                 .tile_channels = SmallDivider(tile_channels)},
      .splits = {.count = SmallDivider(splits), .splits_adjacent = true},
      .partials = {.rows = splits,
                   .channels = tile_channels,
                   .clearing = splits > 1 ? Clearing::by_blocks : Clearing::none,
                   .max_spins = wait_limit.value_or(problem.tuning.self_clearing_spins)}};
  if (config.blocks() > units * small_resident_blocks(small.run) ||
      !can_merge(small, tile_channels) || partials_bytes(problem.pass, config) > workspace_limit)
    return std::nullopt;
  return SmallLaunch{small, config};
}

}  // namespace kernels::detail::batchnorm
