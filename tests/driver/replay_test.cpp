// KERNELS_LOG, --print-json, replay, and MIOpenDriver's command lines.
#include "tests/support/driver.hpp"
#include "tests/support/random_operations.hpp"

namespace kernels::tests {
namespace {

class Replay : public Driver {
 protected:
  Operation printed(const std::string& command) {
    EXPECT_TRUE(ends("--print-json " + command, 0));
    return from_json(log).value().operations.at(0);
  }

  std::size_t count_of(const std::string& words) const {
    std::size_t count = 0;
    for (std::size_t at = 0; (at = log.find(words, at)) != log.npos; ++at) ++count;
    return count;
  }
};

TEST_F(Replay, TheLogHasWhatPrintJsonPrints) {
  for (const std::string command :
       {"reduce --mode add --axes 1 --dims 4x6", "quantize --format nvfp4 --dims 4x32",
        "batchnorm --phase backward --activation gelu --dims 4x3x5"}) {
    ASSERT_TRUE(ends(command + " --print-json", 0));
    const std::string line = log;
    EXPECT_EQ(count_of("\n"), 1U);
    ASSERT_TRUE(ends(command, 0));
    EXPECT_EQ(count_of("kernels_format"), 0U);

    setenv("KERNELS_LOG", "1", 1);
    EXPECT_TRUE(ends(command, 0, line));
    unsetenv("KERNELS_LOG");
    EXPECT_EQ(count_of("kernels_format"), 1U);
    write("run.log", log);
    EXPECT_TRUE(ends("replay run.log", 0, "times a copy"));
  }
  EXPECT_EQ(printed("reduce --mode max --beta 2 --dims 4").scalars().beta, 2);
}

TEST_F(Replay, ChecksEveryKindOfOperation) {
  std::string lines;
  std::size_t count = 0;
  for_seeds(500, [&](Random& random) {
    const Operation operation = random_operation(random);
    const Document document{.operations = {operation}};
    const Result<std::string> json = to_json(document);
    // With settings near 1e+38 the arithmetic overflows, and no bound holds.
    if (json->find("e+") != json->npos || !infer(document)) return;
    try {
      static_cast<void>(Problem::of(operation));
    } catch (const Error&) {
      return;
    }
    if (lines.find(*json) == lines.npos) ++count;
    lines += *json + '\n';
  });
  write("all.log", lines);
  EXPECT_TRUE(ends("replay all.log", 0, "batchnorm_merge of f64"));
  EXPECT_EQ(count_of("matches the reference"), count);
  EXPECT_GT(count, 40U);
}

const std::string sum = R"({"kernels_format":2,"operations":[{"kind":"reduction","mode":"add",)"
                        R"("axes":[0],"x":{"data_type":"f32","dims":[8]},"y":{}}]})";

TEST_F(Replay, SkipsALogsOtherLinesAndRunsEachProblemOnce) {
  write("a.log", "{\"step\": 1}\r\n[rank {0}] " + sum + "\r\nno \"kernels_format\": in {\xFF}\n" +
                     sum +
                     "\nMIOpen(HIP): Command [LogCmdConvolution] ./bin/MIOpenDriver conv -n 1\n"
                     "MIOpen(HIP): Command [LogCmdRedux] ./bin/MIOpenDriver reducefp16 -A 1 -B 0 "
                     "-C 1 -D 4,5 -I 0 -N 0 -O 5 -R 1\r\n");
  EXPECT_TRUE(ends("replay a.log", 0, "line 2 (2 times): reduction of f32 [8]"));
  EXPECT_EQ(count_of("line 6: reduction of f16 [4, 5]"), 1U);
  EXPECT_EQ(count_of("times a copy"), 2U);
}

TEST_F(Replay, RunsADocumentsOperations) {
  write("v1.json", "\xEF\xBB\xBF" + contents_of(KERNELS_FIXTURES "/v1/batchnorm.json"));
  EXPECT_TRUE(ends("replay v1.json", 0, "v1.json, operations[8]: batchnorm_gradient_sums"));
  EXPECT_EQ(count_of("matches the reference"), 9U);
}

TEST_F(Replay, ReportsWhatItCannotRunAndGoesOn) {
  write("cut.log", sum.substr(0, 60) + "\n" + sum + "\n");
  EXPECT_TRUE(ends("replay cut.log", 2, "line 1: the document is not JSON"));
  EXPECT_EQ(count_of("matches the reference"), 1U);
  write("v1.json", contents_of(KERNELS_FIXTURES "/v1/quantization.json"));
  EXPECT_TRUE(ends("replay v1.json", 2, "operations[4]: y has the type f32"));
  EXPECT_EQ(count_of("matches the reference"), 4U);
  write("broken.json", "{\n\"kernels_format\": 1,\n\"operations\": [,]\n}");
  EXPECT_TRUE(ends("replay broken.json", 2, "line 3, column"));
  write("broken.json",
        "{\"kernels_format\": 1, \"tensors\": [{\"uid\": 1}],\n\"operations\": [,]}");
  EXPECT_TRUE(ends("replay broken.json", 2, "line 2, column"));
  write("other.log", "nothing here\n");
  EXPECT_TRUE(ends("replay other.log", 2, "none of its lines"));
  EXPECT_TRUE(ends("replay missing.log", 2, "cannot read missing.log: No such file"));
  EXPECT_TRUE(ends("replay .", 2, "cannot read ."));
}

const std::string logged = "MIOpen(HIP): Command [LogCmdRedux] ./bin/MIOpenDriver ";

TEST_F(Replay, RunsWhatEveryMiopenReleaseLogs) {
  write("a.log", logged + "reducefp -A 1 -B 0 -C 1 -D 8,64,7,7 -I 0 -N 1 -O 5 -R 2,3\n" + logged +
                     "reduceint -A 1 -B 0 -C 1 -D 8,64 -I 0 -N 1 -O 0 -R 1\n" + logged +
                     "reduceint8 -A 1 -B 0 -C 1 -D 8,64 -I 0 -N 1 -O 0 -R 1\n"
                     "MIOpen(HIP): Command [LogCmdBNorm] ./bin/MIOpenDriver bnorm -n 20 -c 100 -H "
                     "5 -W 4 -M 1 --forw 1 -b 0 -s 1 -r 1\n");
  EXPECT_TRUE(ends("replay a.log", 0, "line 1: reduction of f32 [8, 64, 7, 7]"));
  EXPECT_EQ(count_of("line 2: reduction of i32 [8, 64]"), 1U);
  EXPECT_EQ(count_of("matches the reference"), 4U);
  EXPECT_EQ(printed("MIOpenDriver bnorm -M 1"), printed("MIOpenDriver bnorm -m 1"));
}

TEST_F(Replay, PassesOverTheAlphaAndBetaThatMiopenLogsForDoubles) {
  for (const std::string word : {"reducefp64", "reduce"}) {
    write("a.log", logged + word + " -A 0 -B 0 -C 6 -D 8,64 -I 0 -N 1 -O 0 -R 1\n");
    const Operation operation = printed("replay a.log");
    EXPECT_EQ(operation.as<ReductionDescriptor>()->x.data_type(), f64) << word;
    EXPECT_EQ(operation.scalars().alpha.value_or(1), 1) << word;
  }
  EXPECT_EQ(printed("MIOpenDriver reducefp64 -A 2").scalars().alpha, 2);
}

TEST_F(Replay, ReportsEveryReduceOrBnormLineThatItCannotRun) {
  write("a.log", sum + "\n" + logged + "reducefp8 -D 8,64 -R 1\n" + logged + "bnormint8 -n 2\n");
  EXPECT_TRUE(ends("replay a.log", 2, "line 2: MIOpenDriver 'reducefp8' is not replayed"));
  EXPECT_EQ(count_of("line 3: MIOpenDriver 'bnormint8'"), 1U);
  EXPECT_EQ(count_of("matches the reference"), 1U);
}

TEST_F(Replay, FindsProblemsBetweenAProgressBarsLines) {
  write("a.log", " 10%|#\r" + logged + "reduce -D 4,5 -R 1\r 20%|##\r" + sum + "\r 30%|###\r");
  EXPECT_TRUE(ends("replay a.log", 0));
  EXPECT_EQ(count_of("matches the reference"), 2U);
}

TEST_F(Replay, FindsProblemsThatThreadsHavePutInOneLine) {
  write("a.log", logged + "reduce -D 4,5 -R 1" + sum + logged + "reduce -D 4,6 -R 1\n");
  EXPECT_TRUE(ends("replay a.log", 0));
  EXPECT_EQ(count_of("matches the reference"), 3U);
}

TEST_F(Replay, RefusesALineWithoutEnd) {
  write("a.log", "step 1\n");
  fs::resize_file("a.log", 1'500'000'000);  // A hole, which takes no disk.
  EXPECT_TRUE(ends("replay a.log", 2, "line 2 of a.log is longer than the limit of 32 MiB"));
}

TEST_F(Replay, NoControlCharacterReachesTheTerminal) {
  std::string key = sum;
  key.replace(key.find("axes"), 4, R"(\u001b]0;x\u0007)");
  write("a\x1B.log", key + "\n" + logged + "reduce -\x1B]0;x\a 1\n" + logged + "reduce\x1B[2J\n");
  EXPECT_TRUE(ends("replay a\x1B.log", 2));
  EXPECT_EQ(count_of("\\u001b"), 3U);
  EXPECT_EQ(log.find_first_of("\x1B\a"), log.npos);
  EXPECT_TRUE(ends("replay missing\x1B", 2, "missing\\u001b"));
}

TEST_F(Replay, ReadsMiopensReduceCommands) {
  const Operation operation = printed(
      "./bin/MIOpenDriver reducebfp16 -A -1 -B 0.5 -C 1 -D 4,5,6 -I 1 -N 1 -O 4 -R 0,2 -t 1");
  const ReductionDescriptor expected{.mode = ReduceMode::amax,
                                     .x = {bf16, {4, 5, 6}},
                                     .axes = {0, 2},
                                     .indices = TensorDescriptor(i32)};
  EXPECT_EQ(operation, Operation(*infer(expected), {.alpha = -1, .beta = 0.5}));

  const ReductionDescriptor defaults{.mode = ReduceMode::add,
                                     .x = {f32, {100, 60, 16, 240}},
                                     .axes = {0, 2},
                                     .nan = NanPolicy::ignore};
  EXPECT_EQ(printed("MIOpenDriver reduce --IndicesUsed 1"), Operation(*infer(defaults)));
  EXPECT_EQ(printed("MIOpenDriver reduce -D 4,5 -R").as<ReductionDescriptor>()->y.element_count(),
            20);
  EXPECT_TRUE(ends("MIOpenDriver reducefp16 -D 8,3,7 -R 1 -O 7", 0, "times a copy"));
  EXPECT_TRUE(ends("MIOpenDriver reduce -O 9", 2, "--ReduceOp"));
  EXPECT_TRUE(ends("MIOpenDriver reduce -Z 1", 2, "-Z"));
  EXPECT_TRUE(ends("MIOpenDriver conv -n 1", 2, "only reduce and bnorm"));
}

TEST_F(Replay, ReadsMiopensBatchnormCommands) {
  const std::string shape = " -n 4 -c 3 -H 5 -W 6 -m 1 ";
  const TensorDescriptor x(f16, {4, 3, 5, 6}, Layout::channels_last);
  const TensorDescriptor w(f32);
  const TensorDescriptor half(f16);
  EXPECT_EQ(printed("MIOpenDriver bnormfp16" + shape + "--forw 1 -b 0 -r 1 -s 1 --layout NHWC"),
            Operation(*infer(BatchnormTrainingDescriptor{.x = x,
                                                         .scale = w,
                                                         .bias = w,
                                                         .saved_mean = w,
                                                         .saved_inv_std = w,
                                                         .running_mean = w,
                                                         .running_variance = w})));
  EXPECT_EQ(printed("MIOpenDriver bnormfp16fp32" + shape +
                    "-f 10 -x 0.5 -y 6 -z 0 -I 1 --forw 2 -b 0 -r 1 --layout NHWC"),
            Operation(*infer(BatchnormInferenceDescriptor{
                .x = x,
                .scale = half,
                .bias = half,
                .mean = w,
                .inv_std = w,
                .activation = {.mode = ActivationMode::relu, .lower = 0.5, .upper = 6}})));
  EXPECT_EQ(printed("MIOpenDriver bnormfp16" + shape + "--forw 0 -b 1 -s 1 --layout NHWC"),
            Operation(*infer(BatchnormBackwardDescriptor{.x = x,
                                                         .dy = x,
                                                         .scale = w,
                                                         .bias = w,
                                                         .saved_mean = w,
                                                         .saved_inv_std = w,
                                                         .dscale = w,
                                                         .dbias = w})));

  EXPECT_EQ(printed("MIOpenDriver bnorm --forw 2 -b 0 -s 1").kind(), "batchnorm_inference");
  EXPECT_TRUE(printed("MIOpenDriver bnorm --forw 0 -b 1 -r 1")
                  .as<BatchnormBackwardDescriptor>()
                  ->saved_mean);

  const auto volume = *printed("MIOpenDriver bnormbfp16 -D 2").as<BatchnormTrainingDescriptor>();
  EXPECT_EQ(volume.x, TensorDescriptor(bf16, {32, 3, 2, 32, 32}));
  EXPECT_EQ(volume.mode, BatchnormMode::per_activation);
  EXPECT_TRUE(ends("MIOpenDriver bnorm" + shape + "-f 3 --forw 0 -b 1", 0, "times a copy"));
  EXPECT_TRUE(ends("MIOpenDriver bnorm -f 6", 2, "POWER"));
}

}  // namespace
}  // namespace kernels::tests
