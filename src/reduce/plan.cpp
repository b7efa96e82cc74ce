// Binds a call's arguments to a reduction's schedule, and launches it.
#include "src/core/plan.hpp"

#include "src/reduce/fields.hpp"
#include "src/reduce/periodic.hpp"
#include "src/reduce/schedule.hpp"

#include <concepts>
#include <cstdint>
#include <type_traits>
#include <variant>

namespace kernels::detail {
namespace reduce {
namespace {

// These complete a shape for one call.

Rows for_call(const Rows& rows, const Variant& variant, const Params& params) {
  return fitted(rows, variant, params.x);
}

Columns for_call(Columns columns, const Variant& variant, const Params& params) {
  columns.sequences.table = params.epilogue.sequences.table;
  return fitted(columns, variant, params.x);
}

template <std::derived_from<Tiles> Boxes>
Boxes for_call(Boxes boxes, const Variant& variant, const Params& params) {
  boxes.misalignment =
      static_cast<int>(reinterpret_cast<std::uintptr_t>(params.x) % tile_pack_bytes) /
      variant.element_bytes();
  return boxes;
}

std::string words_for(const Rows& rows, const Variant& variant) { return describe(rows, variant); }
std::string words_for(const Columns& columns, const Variant& /*variant*/) {
  return describe(columns);
}

/// Between wide gaps, each pack that a box loads has just one of its elements.
const char* access_of(const Tiles& tiles) {
  const bool single = tiles.segmented && tiles.inner_span == 1 && tiles.kept.chunk == 1;
  return single ? "element by element; " : "";
}

std::string words_for(const Tiles& tiles, const Variant& /*variant*/) {
  return text("tiles (", access_of(tiles), "outputs per box: ", tiles.outputs(),
              "; steps: ", tiles.steps, "; ", describe(tiles.partition), ")");
}

std::string words_for(const SmallTiles& tiles, const Variant& /*variant*/) {
  return text("small tiles (", access_of(tiles), "outputs per box: ", tiles.outputs(), "; ",
              describe(tiles.partition), ")");
}

std::string words_for(const PeriodicTiles& periodic, const Variant& /*variant*/) {
  return text("periodic tiles (", access_of(periodic), "outputs per box: ", periodic.outputs(),
              "; series length: ", series_length(periodic), "; steps: ", periodic.steps, "; ",
              describe(periodic.partition), ")");
}

template <class Arguments>
void enqueue_reduction(const Schedule& schedule, const Arguments& arguments,
                       const std::int32_t* table, void* workspace, Stream stream) {
  if (!schedule.shape) return;
  Params params = schedule.params;
  params.x = arguments.x;
  params.epilogue.y = arguments.y;
  params.epilogue.indices = arguments.indices;
  params.epilogue.mean = arguments.mean;
  params.epilogue.alpha = arguments.alpha;
  params.epilogue.beta = arguments.beta;
  params.epilogue.exact &= arguments.alpha == 1 && arguments.beta == 0;
  params.epilogue.plain &=
      is_integer(schedule.variant.input) ? params.epilogue.exact : arguments.beta == 0;
  params.epilogue.sequences.table = table;
  if (schedule.workspace.bytes() > 0) params.partials.data = schedule.partials.in(workspace);

  if (schedule.single_pass) {
    Matrices shape = schedule.single_pass->shape;
    shape.misalignment = misalignment_in(params.x, schedule.variant);
    if (shape.reduces_rows || shape.misalignment == 0) {
      params.partials = {.data = params.partials.data,
                         .splits = shape.partition.splits,
                         .max_spins = schedule.single_pass->max_spins};
      return launch(schedule.variant, shape, params, stream);
    }
  }

  std::visit(
      [&](const auto& shape) {
        launch(schedule.variant, for_call(shape, schedule.variant, params), params, stream);
      },
      *schedule.shape);
  if (params.partials.splits > 1) launch_merge(schedule.variant, params, stream);
}

std::string describe_reduction(const Schedule& schedule) {
  if (!schedule.shape) return "no launch";
  if (schedule.single_pass) return describe(schedule.single_pass->shape);
  const std::string words = std::visit(
      [&](const auto& shape) { return words_for(shape, schedule.variant); }, *schedule.shape);
  const Partials& partials = schedule.params.partials;
  return partials.splits > 1 ? text(words, ", merge (grid ", partials.blocks(), ")") : words;
}

}  // namespace

template <class Descriptor>
struct ReductionPlanner {
  using Schedule = reduce::Schedule;

  static Schedule schedule(const Descriptor& descriptor, const DeviceFacts& device,
                           const PlanOptions& options) {
    return reduce::schedule(descriptor, device, options);
  }

  static void enqueue(const Descriptor& /*descriptor*/, const Schedule& schedule,
                      const typename Descriptor::Arguments& arguments, void* workspace,
                      Stream stream) {
    const std::int32_t* table = nullptr;
    if constexpr (std::is_same_v<Descriptor, SeqReductionDescriptor>) table = arguments.table;
    enqueue_reduction(schedule, arguments, table, workspace, stream);
  }

  static std::string describe(const Schedule& schedule) { return describe_reduction(schedule); }
};

}  // namespace reduce

template <>
struct Planner<ReductionDescriptor> : reduce::ReductionPlanner<ReductionDescriptor> {};
template <>
struct Planner<SeqReductionDescriptor> : reduce::ReductionPlanner<SeqReductionDescriptor> {};

}  // namespace kernels::detail

namespace kernels {

KERNELS_EXPORT_PLAN(ReductionDescriptor);
KERNELS_EXPORT_PLAN(SeqReductionDescriptor);

}  // namespace kernels
