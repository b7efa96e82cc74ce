// The driver on model folders as people have them, on damaged ones, and where the output cannot be
// finished.
#include "tests/support/model_folder.hpp"
#include "tools/driver/folder/progress.hpp"

namespace kernels::tests {
namespace {

TEST_F(Folder, FollowsTheLinksOfACache) {
  write_small_model();
  write("in/tokenizer.json", "words");
  fs::create_directories("cache/snapshots/main");
  fs::rename("in", "cache/blobs");
  for (const std::string& name : files_in("cache/blobs"))
    fs::create_symlink("../../blobs/" + name, "cache/snapshots/main/" + name);
  expect_refused("quantize --format mxfp4 --input cache --output out", "folders in its snapshots");
  ASSERT_TRUE(ends("quantize --format mxfp4 --input cache/snapshots/main/ --output out/", 0));
  EXPECT_EQ(files_in("out"), files_in("cache/blobs"));
  EXPECT_FALSE(fs::is_symlink("out/tokenizer.json"));
  EXPECT_EQ(contents_of("out/tokenizer.json"), "words");
}

TEST_F(Folder, CopiesTheSmallFilesAndNamesWhatItLeavesOut) {
  write_small_model();
  for (const char* name :
       {"LICENSE", "templates/模型 1.jinja", "2_Dense/config.json", "2_Dense/pytorch_model.bin",
        ".env", ".git/HEAD", "checkpoint-5/config.json", "checkpoint-5/vocab.txt",
        "pytorch_model.bin", "video.mp4", "../secret"}) {
    fs::create_directories((fs::path("in") / name).parent_path());
    write(fs::path("in") / name, "text");
  }
  fs::resize_file("in/video.mp4", 100'000'001);
  fs::create_symlink("../secret", "in/README.md");
  ASSERT_TRUE(ends(quantize_to_out + "mxfp8", 0, "Copied 4 other files, and left out:"));
  for (const char* name : {".env", "checkpoint-5", "pytorch_model.bin", "video.mp4", "README.md"})
    EXPECT_NE(log.find(name), log.npos) << name;
  EXPECT_EQ(files_in("out"),
            (Names{"0.safetensors", "2_Dense", "2_Dense/config.json", "2_Dense/pytorch_model.bin",
                   "LICENSE", "config.json", "model.safetensors.index.json", "templates",
                   "templates/模型 1.jinja"}));

  fs::remove("secret");
  expect_refused("quantize --format mxfp8 --input in --output again",
                 "README.md is a link that leads nowhere");
}

TEST_F(Folder, KeepsAConfigAsPythonOrAnEditorSavedIt) {
  write_model({{weight("layers.0.fc1")}},
              "\xEF\xBB\xBF{\r\n\"limit\": [-Infinity, Infinity],\r\n\"note\": \"NaN é\"}\r\n");
  ASSERT_TRUE(ends(quantize_to_out + "fp8_per_row", 0));
  ASSERT_TRUE(ends("dequantize --input out --output back", 0));
  EXPECT_EQ(contents_of("back/config.json"), R"({
  "limit": [
    -Infinity,
    Infinity
  ],
  "note": "NaN \u00e9"
}
)");
}

TEST_F(Folder, ABadFolderGetsItsCause) {
  const auto expect = [&](const std::string& file, const std::string& contents,
                          const std::string& cause) {
    write_small_model();
    fs::copy_file("in/0.safetensors", "in/copy.safetensors");
    write("in/" + file, contents);
    expect_refused(quantize_to_out + "mxfp8", cause);
  };
  const auto expect_of_map = [&](const std::string& entries, const std::string& cause) {
    expect("model.safetensors.index.json", R"({"weight_map": {)" + entries + "}}", cause);
  };
  write("outside.safetensors", file_with({weight("w")}));
  expect_of_map(R"("w.weight": "gone.safetensors")", R"("gone.safetensors", which is missing)");
  expect_of_map(R"("w.weight": "../outside.safetensors")", "outside the folder");
  expect_of_map(R"("w.weight": "a/../../outside.safetensors")", "outside the folder");
  expect_of_map(R"("w.weight": ")" + fs::absolute("outside.safetensors").string() + '"',
                "outside the folder");
  expect_of_map(R"("w.weight": "config.json")", "not the name of a safetensors file");
  expect_of_map(R"("w.weight": 7)", "not the name of a safetensors file");
  expect_of_map(R"("w.weight": "0.safetensors")", "has no such tensor");
  expect_of_map(R"("layers.0.mlp.down_proj.weight": "0.safetensors", "z": "copy.safetensors")",
                "is in both");
  expect_of_map("", "has no weight_map");
  expect("config.json", "{", "config.json is not JSON");
  expect("config.json", "[]", "not a JSON object");
  expect("0.safetensors", "version 1\noid sha256:0\nsize 9\n", "Git LFS pointer");

  write_small_model();
  expect_refused("quantize --format mxfp8 --input in", "give --output");
  expect_refused("reduce --mode add --input in --output out", "only quantize and dequantize");
  fs::remove("in/model.safetensors.index.json");
  expect_refused(quantize_to_out + "mxfp8", "has neither model.safetensors nor");
  fs::rename("in/config.json", "in/adapter_config.json");
  expect_refused(quantize_to_out + "mxfp8", "merged into its model");
}

TEST_F(Folder, OverwritesNothing) {
  write_small_model();
  fs::create_directories("full");
  write("full/notes", "precious");
  write("file", "precious");
  const std::string command = "quantize --format mxfp8 --input in --output ";
  for (const char* output : {"full", "file", "in", "in/config.json", "."})
    expect_refused(command + output, "nothing is overwritten");
  expect_refused(command + "missing/out", "does not exist");
  EXPECT_EQ(contents_of("file"), "precious");

  fs::create_directory("private");
  fs::permissions("private", fs::perms::owner_all);
  ASSERT_TRUE(ends(command + "private", 0));
  EXPECT_EQ(files_in("private"), files_in("in"));
  EXPECT_EQ(fs::status("private").permissions(), fs::perms::owner_all);
}

TEST_F(Folder, AFullDiskLeavesNothing) {
  // In a shard, and in a small file, which is written last.
  for (const std::size_t columns : {1024, 64}) {
    write_model({{weight("layers.0.fc1", 32, columns)}});
    write("in/tokenizer.json", std::string(30'000, ' '));
    const FileSizeLimit limit(20'000);
    expect_refused(quantize_to_out + "mxfp8", "File too large");
  }
}

TEST_F(Folder, AnInterruptedRunLeavesNothing) {
  constexpr int64_t count = 100;
  constexpr int64_t bytes = 4 << 20;
  std::string header;
  for (int64_t i = 0; i < count; ++i) {
    header += (i == 0 ? '{' : ',') +
              entry(fmt::format("layers.{}.fc1.weight", i), "F32", "[1024,1024]", i * bytes, bytes);
  }
  write_small_model();
  write("in/model.safetensors", file_of(header + '}', ""));
  fs::resize_file("in/model.safetensors", fs::file_size("in/model.safetensors") + count * bytes);
  const Names before = files_in(".");
  for (const int signal : {SIGTERM, hardest_signal_that_leaves_nothing()}) {
    EXPECT_TRUE(is_stopped_by(signal, quantize_to_out + "mxfp8 --check all", "left"));
    EXPECT_EQ(files_in("."), before);
  }
}

TEST(Progress, ShowsThePartDoneAndTheTimeLeft) {
  EXPECT_EQ(driver::progress_line(0, 2000, 1), "[--------------------]   0%  0 bytes of 2.0 kB");
  EXPECT_EQ(driver::progress_line(4'000'000'000, 16'000'000'000, 25),
            "[#####---------------]  25%  4.00 GB of 16.00 GB, 1:15 left");
  EXPECT_EQ(driver::progress_line(9, 9, 3),
            "[####################] 100%  9 bytes of 9 bytes, 0:00 left");
}

}  // namespace
}  // namespace kernels::tests
