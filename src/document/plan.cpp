// A document's plan is those of its operations. They run in turn, and so share one workspace.
#include "src/core/plan.hpp"
#include "src/document/step.hpp"

#include <algorithm>
#include <vector>

namespace kernels::detail {

template <>
struct Planner<Document> {
  struct Schedule {
    WorkspaceLayout workspace;
    Binding binding;
    std::vector<Step> steps{};
    WorkspaceLayout::Region shared{};
    std::size_t shared_bytes = 0;
  };

  static Schedule schedule(const Document& document, const platform::DeviceFacts& /*device*/,
                           const PlanOptions& options) {
    WorkspaceLayout layout;
    Binding binding(document, layout);
    require_support(layout.bytes() <= options.max_workspace_bytes, "max_workspace_bytes is ",
                    options.max_workspace_bytes, ", but the virtual tensors need ", layout.bytes());
    PlanOptions step_options = options;
    step_options.max_workspace_bytes = layout.available_within(options.max_workspace_bytes);
    step_options.logged = false;

    Schedule result{layout, std::move(binding)};
    for_each_operation(document.operations, [&](const Operation& operation) {
      const Step& step = result.steps.emplace_back(operation, step_options);
      result.shared_bytes = std::max(result.shared_bytes, step.workspace_bytes);
    });
    if (result.shared_bytes != 0) result.shared = result.workspace.reserve(result.shared_bytes);
    return result;
  }

  static void enqueue(const Document& document, const Schedule& schedule,
                      const Document::Arguments& pointers, void* workspace, Stream stream) {
    schedule.binding.check(document, pointers, {workspace, schedule.workspace.bytes()});
    const Workspace shared{schedule.shared.in(workspace), schedule.shared_bytes};
    for_each_operation(schedule.steps, [&](const Step& step) {
      step.execute(schedule.binding, pointers, workspace, shared, stream).throw_if_error();
    });
  }

  static std::string describe(const Schedule& schedule) {
    std::string words;
    for (const Step& step : schedule.steps) words += (words.empty() ? "" : "; ") + step.description;
    return words;
  }
};

}  // namespace kernels::detail

namespace kernels {

KERNELS_EXPORT_PLAN(Document);

}  // namespace kernels
