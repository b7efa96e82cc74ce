// The driver on files as people have them, on damaged ones, and where the output cannot be
// finished.
#include "tests/support/driver.hpp"
#include "tools/harness/memory_limits.hpp"

namespace kernels::tests {
namespace {

void expect_output_untouched() {
  EXPECT_EQ(contents_of("out"), "precious");
  EXPECT_EQ(std::distance(fs::directory_iterator("."), {}), 2);
}

TEST_F(Driver, TakesAFileWithEveryOddity) {
  const std::string weights = bytes_of<std::uint16_t>({0x3C00, 0xC200, 0, 0, 0, 0, 0, 0});
  std::string table((std::size_t{5} << 19) + 3, ' ');
  for (std::size_t i = 0; i < table.size(); ++i) table[i] = static_cast<char>(i % 251);
  // The data is not in the names' order, and the header is padded to no multiple of anything.
  write("模型 v2.safetensors",
        file_of(
            R"({"__metadata__":{"note":"größe \"1\"\n","":""},)" +
                entry("重み.\\u00e9", "F16", "[1,8]", 31 + std::ssize(table), 16) + ',' +
                entry("short", "F16", "[1,2]", 3, 4) + ',' + entry("flags", "BOOL", "[3]", 0, 3) +
                ',' + entry("step", "I64", "[]", 7, 8) + ',' + entry("scalar", "F32", "[]", 15, 4) +
                ',' + entry("none", "BF16", "[0,8]", 19, 0) + ',' +
                entry("no columns", "F32", "[2,0]", 19, 0) + ',' +
                entry("fp8", "F8_E4M3", "[2,2]", 19, 4) + ',' + entry("", "F64", "[1,1]", 23, 8) +
                ',' + entry("table", "Q3_NEW", "[9,9]", 31, std::ssize(table)) + "}   \n ",
            std::string("\1\0\1", 3) + weights.substr(0, 4) + bytes_of<int64_t>({-7}) +
                bytes_of<float>({0.1F}) + "abcd" + bytes_of<double>({0.1}) + table + weights));
  ASSERT_TRUE(
      ends("quantize --format nvfp4 --tensor-scale 0.5 --input 模型~v2.safetensors --output small",
           0, "[1/1] \"重み.é\""));
  ASSERT_TRUE(ends("dequantize --input small --output out", 0));

  const driver::Header before = driver::Reader("模型 v2.safetensors").header();
  const driver::Header after = driver::Reader("out").header();
  EXPECT_EQ(after.metadata, before.metadata);
  ASSERT_EQ(after.entries.size(), 10U);
  for (const auto& [name, original] : before.entries) {
    EXPECT_EQ(after.entries.at(name).dtype, original.dtype) << name;
    EXPECT_EQ(after.entries.at(name).shape, original.shape) << name;
    EXPECT_TRUE(stored("out", name) == stored("模型 v2.safetensors", name)) << name;
  }

  ASSERT_TRUE(ends("reduce --mode add --input out --output out", 0));
  EXPECT_EQ(stored("out", "重み.é"), bytes_of<std::uint16_t>({0xC000}));
  EXPECT_EQ(stored("out", "no columns"), bytes_of<float>({0}));
  EXPECT_EQ(stored("out", "scalar"), bytes_of<float>({0.1F}));
}

TEST_F(Driver, ReducesMasksAndGivesAVariancesMean) {
  write("in", file_of('{' + entry("mask", "BOOL", "[4]", 0, 4) + ',' +
                          entry("pixels", "U8", "[2]", 4, 2) + '}',
                      std::string("\1\0\1\1\xFF\xFB", 6)));
  ASSERT_TRUE(ends("reduce --mode sum --input in --output out", 0));
  EXPECT_EQ(stored("out", "mask"), bytes_of<int64_t>({3}));
  EXPECT_EQ(stored("out", "pixels"), bytes_of<int64_t>({506}));
  ASSERT_TRUE(ends("reduce --mode var --correction 0 --mean --input in --output out", 0));
  EXPECT_EQ(stored("out", "pixels"), bytes_of<double>({4}));
  EXPECT_EQ(stored("out", "pixels.mean"), bytes_of<double>({253}));
}

/// Version 1 of the format, which every release must read.
std::string checkpoint(const std::string& from = "\\", const std::string& to = "\\") {
  std::string header =
      R"({"__metadata__":{"kernels.quantization":")"
      R"({\"version\":1,\"format\":\"mxfp4\",\"element\":\"e2m1\",\"axis\":-1,\"block\":null,\"transpose\":false,)"
      R"(\"rounding\":\"rceil\",\"scale_layout\":\"linear\",\"tensors\":{\"w\":{\"dtype\":\"F32\",\"shape\":[1,3]}}}"},)"
      R"("w":{"dtype":"U8","shape":[1,2],"data_offsets":[0,2]},"w.scale":{"dtype":"U8","shape":[1,1],"data_offsets":[2,3]}})";
  return file_of(header.replace(header.find(from), from.size(), to), "\xA7\x01\x80");
}

TEST_F(Driver, ReadsVersionOneCheckpoints) {
  write("in", checkpoint());
  ASSERT_TRUE(ends("dequantize --input in --output out", 0));
  EXPECT_EQ(stored("out", "w"), bytes_of<float>({12, -2, 1}));
}

TEST_F(Driver, ABadFileLeavesTheOutputWhole) {
  const auto expect = [&](const std::string& contents, const std::string& cause,
                          const std::string& command = "quantize --format mxfp8") {
    write("in", contents);
    write("out", "precious");
    EXPECT_TRUE(ends(command + " --input in --output out", 2, cause));
    expect_output_untouched();
  };
  const auto one = [](const std::string& fields) {
    return file_of(R"({"w":)" + fields + "}", "12345678");
  };
  expect("", "cut off");
  expect(model.substr(0, 40), "cut off");
  expect(model.substr(0, model.size() - 1), "cut off");
  expect(model + "x", "after its last tensor");
  expect("This is a text file.", "not the length of a header");
  expect("version 1\noid sha256:0\nsize 9\n", "Git LFS pointer");
  expect("PK\3\4archive/data.pkl", "zip archive");
  expect(std::string("GGUF\3\0\0\0", 8), "GGUF");
  expect(file_of("{\"w\":", ""), "is not JSON");
  expect(file_of("[]", ""), "not a JSON object");
  expect(file_of(std::string(100'000, '['), ""), "nested too deeply");
  expect(one("7"), "has no dtype");
  expect(one(R"({"dtype":"F32","shape":[3,1],"data_offsets":[0,8]})"),
         "does not come to its 8 bytes");
  expect(one(R"({"dtype":"F32","shape":[4611686018427387906,1],"data_offsets":[0,8]})"),
         "does not come to");
  expect(one(R"({"dtype":"F32","shape":[-2,-1],"data_offsets":[0,8]})"), "shape");
  expect(one(R"({"dtype":"F32","shape":[2,1],"data_offsets":[8,0]})"), "data_offsets");
  const std::string pair = R"({"dtype":"F32","shape":[2,1],"data_offsets":[0,8]})";
  expect(one(pair + R"(,"v":)" + pair), "starts at byte 0");
  expect(one(pair + R"(,"w":)" + pair), "twice");
  std::string ones = "[1";
  for (int d = 1; d < 1'000'000; ++d) ones += ",1";
  expect(file_with({{"w", "F32", ones + ']', "12345678"}}), "1000000 dims, and the limit is 64");
  EXPECT_LT(log.size(), 1000U);
  expect(file_with({{std::string(1'000'000, 'n'), "F32", "[3]", "12345678"}}), "does not come to");
  EXPECT_LT(log.size(), 1000U);
  expect(one(pair + R"(,"w.scale":{"dtype":"U8","shape":[0],"data_offsets":[8,8]})"),
         "\"w.scale\"");
  expect(model, "not written by quantize", "dequantize");
  expect(checkpoint(":1,", ":2,"), "version 2", "dequantize");
  expect(checkpoint("[1,3]", "[1,5]"), "should be \"U8\" [1, 3]", "dequantize");
  expect(checkpoint("[1,3]", "[1,3.5]"), "whole number", "dequantize");
  expect(checkpoint("w.scale", "v.scale"), "no tensor \"w.scale\"", "dequantize");
  expect(checkpoint("rounding", "grounding"), "damaged", "dequantize");
  expect(file_of(R"({"x":)" + pair + "}", "12345678"), "momentum",
         "batchnorm --phase training --momentum 2");

  EXPECT_TRUE(ends("quantize --format mxfp8 --input missing --output out", 2, "No such file"));
  write("in", model);
  EXPECT_TRUE(ends("quantize --format mxfp8 --input in --output missing/out", 2,
                   "cannot write missing/out"));
  EXPECT_TRUE(ends("quantize --format mxfp8 --input in --output .", 2, "not a regular file"));
}

TEST_F(Driver, ATensorTooLargeForMemoryIsRefusedBeforeAnyWork) {
  constexpr int64_t bytes = int64_t{4} << 38;
  write("in", file_of('{' + entry("a", "F32", "[1,1]", 0, 4) + ',' +
                          entry("z", "F32", "[524288,524288]", 4, bytes) + '}',
                      "1234"));
  fs::resize_file("in", fs::file_size("in") + bytes);  // A hole, which takes no disk.
  write("out", "precious");
  EXPECT_TRUE(
      ends("reduce --mode add --input in --output out", 2, "\"z\": the tensors take 1099.5 GB"));
  EXPECT_EQ(log.find("[1/2]"), log.npos);
  expect_output_untouched();
}

TEST_F(Driver, AFullDiskLeavesTheOutputWhole) {
  write("in",
        file_of('{' + entry("w", "F32", "[256,256]", 0, 1 << 18) + '}', std::string(1 << 18, '=')));
  write("out", "precious");
  const FileSizeLimit limit(20'000);
  EXPECT_TRUE(ends("quantize --format mxfp8 --input in --output out", 2, "out: File too large"));
  expect_output_untouched();
}

TEST_F(Driver, AnInterruptedRunLeavesTheOutputWhole) {
  constexpr int64_t count = 2000;
  constexpr int64_t bytes = 1 << 18;
  std::string header;
  for (int64_t i = 0; i < count; ++i)
    header += (i == 0 ? '{' : ',') + entry(std::to_string(i), "F32", "[256,256]", i * bytes, bytes);
  write("in", file_of(header + '}', ""));
  fs::resize_file("in", fs::file_size("in") + count * bytes);
  write("out", "precious");

  for (const int signal : {SIGTERM, hardest_signal_that_leaves_nothing()}) {
    // By then the first tensor has been written.
    EXPECT_TRUE(is_stopped_by(signal, "quantize --format mxfp8 --input in --output out", "[2/"));
    expect_output_untouched();
  }
}

TEST_F(Driver, ClosedStandardStreamsLeaveTheOutputWhole) {
  write("in", model);
  ASSERT_TRUE(ends("quantize --format mxfp8 --input in --output expected", 0));
  for (const std::vector<int>& closed : {std::vector{0, 1}, {1}, {1, 2}, {0, 1, 2}}) {
    write("in", model);
    int status = -1;
    waitpid(start(driver::words_of("quantize --format mxfp8 --input in --output in"), closed),
            &status, 0);
    EXPECT_EQ(status, 0);
    EXPECT_EQ(contents_of("in"), contents_of("expected"));
  }
}

TEST_F(Driver, AnOutputKeepsItsLinkAndPermissions) {
  write("in", model);
  write("private", "old");
  fs::permissions("private", fs::perms::owner_read | fs::perms::owner_write);
  fs::create_symlink("private", "out");
  ASSERT_TRUE(ends("reduce --mode max --input in --output out", 0));
  EXPECT_EQ(stored("private", "w"), bytes_of<float>({8}));
  EXPECT_EQ(fs::status("private").permissions(), fs::perms::owner_read | fs::perms::owner_write);
}

TEST_F(Driver, AnOutputMayBeALinkToNothingYet) {
  write("in", model);
  fs::create_directory("disk");
  fs::create_symlink("disk/link", "out");
  fs::create_symlink("new", "disk/link");
  ASSERT_TRUE(ends("reduce --mode max --input in --output out", 0));
  EXPECT_TRUE(fs::is_symlink("out") && fs::is_symlink("disk/link"));
  EXPECT_EQ(stored("disk/new", "w"), bytes_of<float>({8}));
}

TEST_F(Driver, ANameThatCannotBeIsRefusedBeforeAnyWork) {
  write("in", model);
  fs::create_symlink("loop", "loop");
  for (const std::string& name : {std::string("loop"), std::string(300, 'n')}) {
    EXPECT_TRUE(ends("reduce --mode max --input in --output " + name, 2, "cannot write " + name));
    EXPECT_EQ(log.find("[1/"), log.npos);
  }
}

TEST_F(Driver, AReportThatCannotBeWrittenIsAnError) {
  std::string lines;
  for (int i = 1; i < 100; ++i) lines += "MIOpenDriver reduce -R 0 -D " + std::to_string(i) + '\n';
  write("calls", lines);
  fs::create_symlink("/dev/full", "log");
  // Less than a buffer holds, and more.
  for (const char* command : {"reduce --mode add --dims 4", "replay calls"}) {
    int status = -1;
    waitpid(start(driver::words_of(std::string("--print-json ") + command)), &status, 0);
    EXPECT_TRUE(WIFEXITED(status) && WEXITSTATUS(status) == 2) << command;
  }
}

TEST_F(Driver, FreeMemoryIsTheLeastThatAnyControlGroupHasLeft) {
  for (const char* path : {"proc/self", "sys/fs/cgroup/job/step", "sys/fs/cgroup/memory/old"})
    fs::create_directories(path);
  write("proc/meminfo", "MemTotal: 99 kB\nMemAvailable: 8 kB\n");
  EXPECT_EQ(tools::free_host_bytes("."), 8192);

  write("proc/self/cgroup", "0::/job/step\n");
  write("sys/fs/cgroup/job/step/memory.max", "max\n");
  write("sys/fs/cgroup/job/memory.max", "5000\n");
  write("sys/fs/cgroup/job/memory.stat", "anon 1000\nfile 3000\n");
  EXPECT_EQ(tools::free_host_bytes("."), 4000);

  write("proc/self/cgroup", "5:cpu:/job\n4:memory:/old\n");
  write("sys/fs/cgroup/memory/old/memory.limit_in_bytes", "7000\n");
  write("sys/fs/cgroup/memory/old/memory.stat", "total_cache 50\ntotal_rss 100\n");
  EXPECT_EQ(tools::free_host_bytes("."), 6900);
}

}  // namespace
}  // namespace kernels::tests
