// Documents, planned and run by uid.
#include "tests/support/document.hpp"

namespace kernels::tests {
namespace {

/// The greatest of x's sums over its last axis. The sums are uid 2, and follow x's stride order.
Document greatest_sums(const Dims& dims = {2, 3, 2}) {
  const auto sums = labelled(2);
  return {
      .operations = {
          {ReductionDescriptor{.mode = ReduceMode::add,
                               .x = labelled(1, {f32, dims, {1, dims[0], dims[0] * dims[1]}}),
                               .y = sums,
                               .axes = {2}},
           {.alpha = 2}},
          ReductionDescriptor{.mode = ReduceMode::max, .x = sums, .y = labelled(3), .axes = {1}}}};
}
const std::map<int64_t, Values> twelve = {{1, {1, 2, 9, 4, 5, 6, 7, 8, 0, 1, 2, 3}}};

TEST(Document, RunsItsOperationsInOrderByUid) {
  const DocumentRun run(*from_json(*to_json(greatest_sums())), twelve);
  ASSERT_TRUE(run.execute());
  EXPECT_TRUE(holds(run.result(2), {6, 26, 22, 30, 2, 10}));
  EXPECT_TRUE(holds(run.result(3), {26, 30}));
  EXPECT_TRUE(holds(run.reference(3), {26, 30}));
}

TEST(Document, VirtualTensorsLiveInTheWorkspace) {
  Document document = greatest_sums();
  document.virtual_uids = {2};
  DocumentRun run(document, twelve);
  ASSERT_TRUE(run.execute());
  EXPECT_TRUE(holds(run.result(3), {26, 30}));
  EXPECT_TRUE(holds(run.reference(3), {26, 30}));
  run.pointers[2] = run.pointers[1];
  EXPECT_TRUE(refused(run.execute(), invalid, "y is virtual"));
  EXPECT_TRUE(refused(make_plan(document, {.max_workspace_bytes = 8}).status(),
                      StatusCode::not_supported, "virtual tensors need"));
}

TEST(Document, StepsAndVirtualTensorsShareTheWorkspaceWithinItsLimit) {
  constexpr int64_t reduce_size = 1 << 18;
  Document document = greatest_sums({1, 2, reduce_size});
  document.virtual_uids = {2};
  const std::size_t fastest = make_plan(document)->workspace_bytes();
  for (const std::size_t limit : {fastest, fastest - 1, std::size_t{23}}) {
    const DocumentRun run(document, {{1, Values(2 * reduce_size, 1)}},
                          {.max_workspace_bytes = limit});
    EXPECT_LE(run.plan.workspace_bytes(), limit);
    ASSERT_TRUE(run.execute());
    EXPECT_TRUE(holds(run.result(3), {2 * reduce_size}));
  }
}

TEST(Document, NothingRunsUnlessEveryPointerIsRight) {
  DocumentRun run(greatest_sums(), twelve);
  void* last = run.pointers[3];
  run.pointers.erase(3);
  EXPECT_TRUE(refused(run.execute(), invalid, "operations[1]: no pointer is given for the uid 3"));
  run.pointers[3] = static_cast<char*>(last) + 1;
  EXPECT_TRUE(refused(run.execute(), invalid, "not aligned"));
  EXPECT_TRUE(holds(run.result(2), Values(6, nan)));

  run.pointers[3] = last;
  run.pointers[99] = nullptr;
  EXPECT_TRUE(run.execute());
}

TEST(Document, ASequenceTableHasAUid) {
  const SeqReductionDescriptor d{.mode = ReduceMode::add,
                                 .x = SeqTensorDescriptor(f32, {2, 3, 1}).set_uid(1),
                                 .y = labelled(2),
                                 .table = labelled(3)};
  const DocumentRun run({.operations = {d}}, {{1, {1, 2, 4, 8, 16, 32}}, {3, {3, 1}}});
  ASSERT_TRUE(run.execute());
  EXPECT_TRUE(holds(run.result(2), {7, 8}));

  SeqReductionDescriptor wrong = d;
  wrong.table = {i32, {3}};
  EXPECT_TRUE(refused(validate(wrong), invalid, "table has dims [3]"));
}

TEST(Document, RefusesTensorsThatDoNotAddUp) {
  Document document = greatest_sums();
  ReductionDescriptor last = *document.operations[1].as<ReductionDescriptor>();
  last.y = {};
  document.operations[1] = last;
  EXPECT_TRUE(validate(document));
  EXPECT_TRUE(
      refused(make_plan(document).status(), StatusCode::attribute_not_set, "operations[1]: y.uid"));

  last.x.set_data_type(f16);
  document.operations[1] = last;
  EXPECT_TRUE(refused(validate(document), invalid, "operations[1]: x is f16[] uid 2, but another"));

  const auto both = labelled(2, TensorDescriptor(i32));
  const ReductionDescriptor twice{
      .mode = ReduceMode::max, .x = {i32, {2, 2}}, .y = both, .axes = {1}, .indices = both};
  EXPECT_TRUE(refused(validate(Document{.operations = {twice}}), invalid,
                      "y and indices both have the uid 2"));

  document = greatest_sums();
  document.operations[1] = {*document.operations[1].as<ReductionDescriptor>(), {.alpha = 1e300}};
  EXPECT_TRUE(refused(make_plan(document).status(), invalid, "operations[1]: alpha"));
  EXPECT_TRUE(
      refused(make_plan(greatest_sums(), {.wait_limit = -1}).status(), invalid, "wait_limit"));

  const auto with_virtual = [](std::vector<int64_t> uids, double beta = 0) {
    Document changed = greatest_sums();
    changed.operations[0] = {*changed.operations[0].as<ReductionDescriptor>(), {.beta = beta}};
    changed.virtual_uids = std::move(uids);
    return validate(changed);
  };
  EXPECT_TRUE(refused(with_virtual({1}), invalid, "x is the virtual tensor 1, which nothing"));
  EXPECT_TRUE(refused(with_virtual({2}, 1), invalid, "y is the virtual tensor 2, which nothing"));
  EXPECT_TRUE(refused(with_virtual({2, 2}), invalid, "twice"));
  EXPECT_TRUE(refused(with_virtual({4}), invalid, "names 4"));
}

TEST(Document, AnOperationListsItsTensorsInAFixedOrder) {
  const Operation operation =
      QuantizeDescriptor{.x = labelled(30), .y = labelled(20), .scale = labelled(10)};
  std::string listed;
  for (const auto& [field, tensor] : operation.tensors())
    listed += std::string(field) + std::to_string(*tensor.uid());
  EXPECT_EQ(listed, "x30y20scale10");
  EXPECT_EQ(operation.kind(), "quantize");
}

}  // namespace
}  // namespace kernels::tests
