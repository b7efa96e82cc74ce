// Binds a call's arguments to a batchnorm's schedule, and launches it.
#include "src/core/plan.hpp"

#include "src/batchnorm/operands.hpp"
#include "src/batchnorm/schedule.hpp"
#include "src/batchnorm/sweeps.hpp"

#include <array>

namespace kernels::detail {
namespace batchnorm {
namespace {

template <class Descriptor>
Job bound(Job job, const Descriptor& d, const typename Descriptor::Arguments& arguments) {
  const auto bind = [&](auto& place, const auto& operand, const TensorDescriptor& /*tensor*/) {
    place.base = const_cast<void*>(arguments.*operand.pointer);
  };
  for_each_operand_in(job, d, bind, bind);
  if constexpr (requires { arguments.momentum; })
    job.momentum = static_cast<float>(arguments.momentum);
  if (job.next_mean.base == nullptr) {
    job.next_mean = job.running_mean;
    job.next_variance = job.running_variance;
  }
  return job;
}

bool merges_apart(const Stage& stage) {
  return folds(stage.pass) && !stage.sweep.is_lone() && !stage.sweep.board.waits;
}

/// For tensors that are reached by packs.
Grade grade_of(const Schedule& schedule, const Slices& slices) {
  if (!schedule.lean) return Grade::packed;
  if (schedule.job.curve.mode == ActivationMode::swish)
    return slices.ragged ? Grade::packed : Grade::swish;
  return slices.ragged ? Grade::ragged : Grade::plain;
}

void launch_stage(const Schedule& schedule, const Stage& stage, const Job& job, void* workspace,
                  Stream stream) {
  const bool last = &stage == &schedule.stages.back();
  Args args{.sweep = stage.sweep, .job = job, .followed = !last || merges_apart(stage)};
  Board& board = args.sweep.board;
  bool packed = true;
  for (Data* data : {&args.job.inputs[0], &args.job.inputs[1], &args.job.inputs[2], &args.job.out,
                     &args.job.dresidual}) {
    if (data->base == nullptr) continue;
    *data = in_rows(*data, stage.sweep, element_bytes(schedule.type));
    packed &= is_reached_by_packs(*data, stage.sweep.slices, element_bytes(schedule.type));
  }
  if (board.waits || merges_apart(stage)) board.words = schedule.board.in<std::uint64_t>(workspace);
  if (board.waits) {
    launch_clear(board.words,
                 static_cast<int64_t>(board_bytes(stage.pass, stage.sweep) / sizeof(std::uint64_t)),
                 stream);
  }
  // In the order of Grade.
  constexpr std::array launches = {launch<Grade::plain>, launch<Grade::ragged>,
                                   launch<Grade::swish>, launch<Grade::packed>,
                                   launch<Grade::strided>};
  const Grade grade = packed ? grade_of(schedule, stage.sweep.slices) : Grade::strided;
  launches.at(static_cast<std::size_t>(grade))(
      stage.pass, is_lean(grade) ? stage.hold : schedule.general_hold, schedule.type, args, stream);
  args.followed = !last;
  if (merges_apart(stage)) launch_merge(stage.pass, args, stream);
}

/// Gives a fold the means to pass its result on. Returns its own job, and leaves the next stage's.
Job passing_on(Job& job, const Schedule& schedule, Pass fold, void* workspace) {
  const auto scratch = [&](const WorkspaceLayout::Region& region) {
    Vector vector = schedule.scratch;
    vector.base = region.in(workspace);
    return vector;
  };
  if (fold == Pass::fold_gradients) job.totals = scratch(schedule.totals);
  Job own = job;
  own.out.base = nullptr;
  if (fold == Pass::fold_moments) {
    if (own.saved_mean.base == nullptr) {
      own.saved_mean = scratch(schedule.mean);
      own.saved_inv_std = scratch(schedule.inv_std);
    }
    job.mean = own.saved_mean;
    job.spread = own.saved_inv_std;
  }
  return own;
}

void enqueue(const Schedule& schedule, Job job, void* workspace, Stream stream) {
  if (schedule.parts) launch_merge(*schedule.parts, job, stream);
  for (const Stage& stage : schedule.stages) {
    const bool last = &stage == &schedule.stages.back();
    launch_stage(schedule, stage, last ? job : passing_on(job, schedule, stage.pass, workspace),
                 workspace, stream);
  }
}

std::string describe_hold(const Stage& stage) {
  if (!folds(stage.pass) || stage.hold == Hold::nothing) return "";
  if (stage.hold == Hold::registers) return ", in registers";
  return text(", in a ring of ", stage.sweep.ring.slots.divisor() * loads_per_thread);
}

std::string describe(const Stage& stage) {
  constexpr std::array names = {"moments", "normalize", "gradient sums", "input gradient"};
  const auto& [slices, shares, ring, board] = stage.sweep;
  return text(board.waits ? "clear, " : "", names.at(static_cast<std::size_t>(stage.pass)), " by ",
              slices.ragged ? "ragged " : "", "slices (channels: ", slices.slice_channels.divisor(),
              slices.laps > 1 ? text(" of ", slices.laps, " laps") : "", "; grid ",
              slices.count.divisor(), " x ", shares.members.divisor(),
              "; steps: ", shares.max_steps(), describe_hold(stage),
              board.waits ? "; blocks wait)" : ")", merges_apart(stage) ? ", merge" : "");
}

}  // namespace

template <class Descriptor>
struct BatchnormPlanner {
  using Schedule = batchnorm::Schedule;

  static Schedule schedule(const Descriptor& descriptor, const platform::DeviceFacts& device,
                           const PlanOptions& options) {
    return batchnorm::schedule(descriptor, device, options);
  }

  static void enqueue(const Descriptor& descriptor, const Schedule& schedule,
                      const typename Descriptor::Arguments& arguments, void* workspace,
                      Stream stream) {
    batchnorm::enqueue(schedule, bound(schedule.job, descriptor, arguments), workspace, stream);
  }

  static std::string describe(const Schedule& schedule) {
    std::string words = schedule.parts ? "merge of parts" : "";
    for (const Stage& stage : schedule.stages)
      words += (words.empty() ? "" : ", ") + batchnorm::describe(stage);
    return words.empty() ? "no launch" : words;
  }
};

}  // namespace batchnorm

template <BatchnormDescriptor Descriptor>
struct Planner<Descriptor> : batchnorm::BatchnormPlanner<Descriptor> {};

}  // namespace kernels::detail

namespace kernels {

KERNELS_EXPORT_PLAN(BatchnormInferenceDescriptor);
KERNELS_EXPORT_PLAN(BatchnormTrainingDescriptor);
KERNELS_EXPORT_PLAN(BatchnormBackwardDescriptor);
KERNELS_EXPORT_PLAN(BatchnormStatisticsDescriptor);
KERNELS_EXPORT_PLAN(BatchnormMergeDescriptor);
KERNELS_EXPORT_PLAN(BatchnormGradientSumsDescriptor);

}  // namespace kernels
