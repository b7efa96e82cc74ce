// Binds a call's arguments to a reduction's schedule, and launches it.
#include "src/core/plan.hpp"

#include "src/reduce/fields.hpp"
#include "src/reduce/schedule.hpp"
#include "src/reduce/stacks.hpp"

#include <concepts>
#include <cstdint>
#include <type_traits>
#include <variant>

namespace kernels::detail {
namespace {

using reduce::Schedule;
using reduce::ShallowTiles;
using reduce::Stacks;
using reduce::Tiles;

// These complete a shape for one call.

Rows for_call(const Rows& rows, int bytes, const reduce::Job& job) {
  return fitted(rows, bytes, job.x);
}

Columns for_call(Columns columns, int bytes, const reduce::Job& job) {
  columns.sequences.table = job.results.sequences.table;
  return fitted(columns, bytes, job.x);
}

template <std::derived_from<Tiles> Boxes>
Boxes for_call(Boxes boxes, int bytes, const reduce::Job& job) {
  boxes.misalignment =
      static_cast<int>(reinterpret_cast<std::uintptr_t>(job.x) % reduce::tile_pack_bytes) / bytes;
  return boxes;
}

std::string words_for(const Rows& rows) { return describe(rows); }
std::string words_for(const Columns& columns) { return describe(columns); }

std::string words_for(const Tiles& tiles) {
  return text("tiles (outputs per box: ", tiles.outputs(), "; steps: ", tiles.steps, "; ",
              describe(tiles.partition), ")");
}

std::string words_for(const ShallowTiles& tiles) {
  return text("shallow tiles (outputs per box: ", tiles.outputs(), "; ", describe(tiles.partition),
              ")");
}

std::string words_for(const Stacks& stacks) {
  return text("stacks (outputs per box: ", stacks.outputs(), "; height: ", height_of(stacks),
              "; steps: ", stacks.steps, "; ", describe(stacks.partition), ")");
}

template <class Arguments>
void enqueue_reduction(const Schedule& schedule, const Arguments& arguments,
                       const std::int32_t* table, void* workspace, Stream stream) {
  if (!schedule.shape) return;
  reduce::Job job = schedule.job;
  job.x = arguments.x;
  job.results.y = arguments.y;
  job.results.indices = arguments.indices;
  job.results.alpha = arguments.alpha;
  job.results.beta = arguments.beta;
  job.results.plain &= arguments.beta == 0;
  job.results.sequences.table = table;
  if (job.partials.splits > 1) job.partials.data = schedule.partials.in(workspace);

  const int bytes = element_bytes(schedule.variant.input);
  std::visit(
      [&](const auto& shape) {
        launch(schedule.variant, for_call(shape, bytes, job), job, stream);
      },
      *schedule.shape);
  if (job.partials.splits > 1) launch_merge(schedule.variant, job, stream);
}

std::string describe_reduction(const Schedule& schedule) {
  if (!schedule.shape) return "no launch";
  const std::string words =
      std::visit([](const auto& shape) { return words_for(shape); }, *schedule.shape);
  const reduce::Partials& partials = schedule.job.partials;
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

template <>
struct Planner<ReductionDescriptor> : ReductionPlanner<ReductionDescriptor> {};
template <>
struct Planner<SeqReductionDescriptor> : ReductionPlanner<SeqReductionDescriptor> {};

}  // namespace kernels::detail

namespace kernels {

KERNELS_EXPORT_PLAN(ReductionDescriptor);
KERNELS_EXPORT_PLAN(SeqReductionDescriptor);

}  // namespace kernels
