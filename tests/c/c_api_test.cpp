#include <kernels/kernels.h>

#include "src/document/kinds.hpp"
#include "tests/support/document.hpp"
#include "tests/support/random_operations.hpp"

#include <memory>
#include <thread>

namespace kernels::tests {
namespace {

using Handle = std::unique_ptr<kernels_descriptor, decltype(&kernels_descriptor_destroy)>;
using Integers = std::vector<int64_t>;

template <class Element>
constexpr kernels_type type_of = std::is_same_v<Element, char>     ? KERNELS_CHAR
                                 : std::is_same_v<Element, double> ? KERNELS_DOUBLE
                                                                   : KERNELS_INT64;

testing::AssertionResult gives(kernels_status status, kernels_status expected = KERNELS_SUCCESS,
                               const std::string& words = "") {
  if (status == expected && std::string(kernels_last_error()).find(words) != std::string::npos)
    return testing::AssertionSuccess();
  return testing::AssertionFailure() << "the status is " << status << ": " << kernels_last_error();
}

Handle create(const std::string& kind) {
  kernels_descriptor* made = nullptr;
  EXPECT_TRUE(gives(kernels_descriptor_create(kind.c_str(), &made)));
  return {made, kernels_descriptor_destroy};
}

Handle load(const Document& document) {
  kernels_descriptor* made = nullptr;
  EXPECT_TRUE(gives(kernels_descriptor_from_json(to_json(document)->c_str(), &made)));
  return {made, kernels_descriptor_destroy};
}

Document stored(const Handle& descriptor) {
  std::size_t size = 0;
  EXPECT_TRUE(gives(kernels_descriptor_to_json(descriptor.get(), 0, &size, nullptr)));
  std::vector<char> json(size, 'x');
  EXPECT_TRUE(gives(kernels_descriptor_to_json(descriptor.get(), size, nullptr, json.data())));
  return from_json(json.data()).value();
}

template <class Element>
kernels_status set(const Handle& descriptor, const std::string& name,
                   const std::vector<Element>& elements) {
  return kernels_descriptor_set(descriptor.get(), name.c_str(), type_of<Element>, elements.size(),
                                elements.data());
}

template <class Element = int64_t>
std::vector<Element> get(const Handle& descriptor, const std::string& name) {
  std::size_t count = 99;
  EXPECT_TRUE(gives(kernels_descriptor_get(descriptor.get(), name.c_str(), type_of<Element>, 5,
                                           &count, nullptr)));
  std::vector<Element> elements(count);
  EXPECT_TRUE(gives(kernels_descriptor_get(descriptor.get(), name.c_str(), type_of<Element>, count,
                                           &count, elements.data())));
  EXPECT_EQ(count, elements.size());
  return elements;
}

std::vector<char> characters(const std::string& text) {
  return {text.data(), text.data() + text.size() + 1};
}

/// Calls `visit(name, elements)` with what each attribute should be.
template <class T, class Visit>
void for_each_attribute(const std::string& name, const T& value, const Visit& visit) {
  const auto part = [&](std::string_view key, const auto& field) {
    for_each_attribute(name + (name.empty() ? "" : ".") + std::string(key), field, visit);
  };
  if constexpr (std::is_enum_v<T>) {
    visit(name, characters(to_string(value)));
  } else if constexpr (std::is_same_v<T, std::string>) {
    visit(name, characters(value));
  } else if constexpr (std::is_arithmetic_v<T>) {
    visit(name, std::conditional_t<std::is_integral_v<T>, Integers, Values>{value});
  } else if constexpr (std::is_same_v<T, OptionalTensor>) {
    visit(name, Integers{value.has_value()});
    if (value) for_each_attribute(name, *value, visit);
  } else if constexpr (requires { value.has_value(); }) {
    if (value) return for_each_attribute(name, *value, visit);
    visit(name, std::conditional_t<std::is_integral_v<typename T::value_type>, Integers, Values>{});
  } else if constexpr (requires { value.uid(); }) {
    part("uid", value.uid());
    part("name", value.name());
    part("data_type", value.data_type());
    if constexpr (requires { value.lens(); }) {
      part("lens", value.lens());
      part("layout", value.layout());
      part("memory", value.memory());
      part("lengths", value.lengths());
    } else {
      part("dims", value.dims());
      part("strides", value.strides());
    }
  } else if constexpr (requires { value.size(); }) {
    visit(name, Integers(value.begin(), value.end()));
  } else {
    detail::for_each_field<T>([&](const auto& field) { part(field.name, value.*field.member); });
  }
}

TEST(CApi, EveryAttributeEqualsItsField) {
  for_seeds(400, [](Random& random) {
    const Operation operation = random_operation(random);
    const Document document{.operations = {operation}};
    const Handle read = load(document);
    const Handle built = create(std::string(operation.kind()));
    const auto compare_and_copy = [&]<class Element>(const std::string& name,
                                                     const std::vector<Element>& expected) {
      EXPECT_EQ(get<Element>(read, name), expected) << name;
      EXPECT_TRUE(gives(set(built, name, expected)));
    };
    for_each_attribute("", operation.scalars(), compare_and_copy);
    detail::with_descriptor(operation,
                            [&](const auto& d) { for_each_attribute("", d, compare_and_copy); });
    EXPECT_EQ(get<char>(read, "kind"), characters(std::string(operation.kind())));
    ASSERT_TRUE(gives(kernels_descriptor_finalize(built.get())));
    EXPECT_EQ(stored(built), document);
  });
}

const ReductionDescriptor rows{
    .mode = ReduceMode::add, .x = labelled(7, {f32, {2, 3}}), .y = labelled(5), .axes = {1}};

TEST(CApi, SetsComeBeforeFinalizeAndAllElseAfter) {
  const Handle d = create("Quantize");
  std::size_t count = 0;
  kernels_plan* plan = nullptr;
  EXPECT_TRUE(gives(kernels_descriptor_get(d.get(), "name", KERNELS_CHAR, 0, &count, nullptr),
                    KERNELS_WRONG_STATE));
  EXPECT_TRUE(gives(kernels_descriptor_to_json(d.get(), 0, &count, nullptr), KERNELS_WRONG_STATE));
  EXPECT_TRUE(gives(kernels_plan_create(d.get(), nullptr, &plan), KERNELS_WRONG_STATE));
  EXPECT_TRUE(
      gives(kernels_descriptor_finalize(d.get()), KERNELS_ATTRIBUTE_NOT_SET, "x.data_type"));

  EXPECT_TRUE(gives(set(d, "x.data_type", std::vector{'F', '1', '6'})));
  EXPECT_TRUE(gives(set(d, "format", characters("mxfp4"))));
  EXPECT_TRUE(gives(kernels_descriptor_finalize(d.get())));
  EXPECT_TRUE(gives(set(d, "transpose", Integers{1}), KERNELS_WRONG_STATE));
  EXPECT_TRUE(gives(set(load({.operations = {rows}}), "axes", Integers{0}), KERNELS_WRONG_STATE));
}

TEST(CApi, AFailedSetChangesNothing) {
  const Handle d = create("batchnorm_training");
  const auto refuses = [&](const std::string& name, const auto& elements,
                           const std::string& words) {
    return gives(set(d, name, elements), KERNELS_INVALID_VALUE, name + ": " + words);
  };
  EXPECT_TRUE(refuses("scale.dims", Values{1}, "its type is KERNELS_INT64"));
  EXPECT_TRUE(refuses("scale.data_type", characters("float"), "\"float\" is not one of"));
  EXPECT_TRUE(refuses("scale", Integers{2}, "2 is out of its range"));
  EXPECT_TRUE(refuses("epsilon", Values{1, 2}, "it takes one element"));
  EXPECT_TRUE(refuses("activation.upper", Values{1e300}, "1e+300 is out of its range"));
  EXPECT_TRUE(refuses("x.size_bytes", Integers{1}, "it can only be read"));
  for (const char* name :
       {"", "x", "x.", "bias.shape", "epsilon.x", "activation", "operations[x].name"}) {
    EXPECT_TRUE(gives(set(d, name, Integers{1}), KERNELS_NOT_SUPPORTED, "no such attribute"))
        << name;
  }
  EXPECT_TRUE(gives(set(d, "x.data_type", characters("f32"))));
  EXPECT_TRUE(gives(kernels_descriptor_finalize(d.get())));
  EXPECT_EQ(stored(d),
            Document{.operations = {BatchnormTrainingDescriptor{.x = TensorDescriptor(f32)}}});
}

TEST(CApi, ASetLeavesNoDefaultsBehind) {
  const Handle d = create("sequence_reduction");
  EXPECT_TRUE(gives(set(d, "mode", characters("add"))));
  EXPECT_TRUE(gives(set(d, "x.data_type", characters("f32"))));
  EXPECT_TRUE(gives(set(d, "x.lens", Integers{2, 3, 4})));
  EXPECT_TRUE(gives(set(d, "x.lens", Integers{2, 3, 4, 5})));
  EXPECT_TRUE(gives(set(d, "indices.uid", Integers{})));
  ASSERT_TRUE(gives(kernels_descriptor_finalize(d.get())));
  EXPECT_EQ(get(d, "x.layout"), (Integers{0, 1, 2, 3}));
  EXPECT_EQ(get(d, "indices"), Integers{0});
}

TEST(CApi, AnIntegerSumNeedsItsOutputType) {
  const Handle d = create("reduction");
  EXPECT_TRUE(gives(set(d, "mode", characters("add"))));
  EXPECT_TRUE(gives(set(d, "x.data_type", characters("i8"))));
  EXPECT_TRUE(gives(set(d, "axes", Integers{0})));
  EXPECT_TRUE(
      gives(kernels_descriptor_finalize(d.get()), KERNELS_ATTRIBUTE_NOT_SET, "y.data_type"));
  EXPECT_TRUE(gives(set(d, "y.data_type", characters("i64"))));
  EXPECT_TRUE(gives(kernels_descriptor_finalize(d.get())));
}

TEST(CApi, ListsTheUidsThatNeedAPointer) {
  const ReductionDescriptor total{
      .mode = ReduceMode::add, .x = rows.y, .y = labelled(9), .axes = {0}};
  EXPECT_EQ(get(load({.operations = {rows, total}}), "bound_uids"), (Integers{7, 5, 9}));
  EXPECT_EQ(get(load({.operations = {rows, total}, .virtual_uids = {5}}), "bound_uids"),
            (Integers{7, 9}));
}

TEST(CApi, CountsAndShortBuffers) {
  const Handle d = load({.operations = {rows}});
  EXPECT_EQ(get(d, "uids"), (Integers{7, 5}));
  EXPECT_EQ(get(d, "indices.dims"), Integers{});
  EXPECT_EQ(get<char>(d, "indices.name"), std::vector<char>{});
  EXPECT_EQ(get<char>(d, "name"), std::vector{'\0'});

  std::size_t count = 0;
  std::string text = "xxxx";
  EXPECT_TRUE(gives(kernels_descriptor_get(d.get(), "mode", KERNELS_CHAR, 3, &count, text.data())));
  EXPECT_EQ(text, std::string("ad\0x", 4));
  EXPECT_EQ(count, 3U);
  EXPECT_TRUE(gives(kernels_descriptor_to_json(d.get(), 4, &count, text.data()),
                    KERNELS_INVALID_VALUE, "capacity is 4"));
  EXPECT_EQ(count, to_json({.operations = {rows}})->size() + 1);
  EXPECT_EQ(text, std::string("ad\0x", 4));
  EXPECT_TRUE(gives(kernels_descriptor_get(d.get(), "mode", KERNELS_INT64, 0, &count, nullptr),
                    KERNELS_INVALID_VALUE, "KERNELS_CHAR"));
}

TEST(CApi, ReadsEachOperationOfADocument) {
  const SeqReductionDescriptor pool{
      .mode = ReduceMode::avg,
      .x = SeqTensorDescriptor(f16, {2, 3, 4}, {}, SeqMemory::packed).set_lengths({3, 1})};
  const Handle d = load({.operations = {rows, pool}, .name = "net"});
  EXPECT_EQ(get(d, "operations"), Integers{2});
  EXPECT_EQ(get<char>(d, "document_name"), characters("net"));
  EXPECT_EQ(get<char>(d, "operations[1].mode"), characters("avg"));
  EXPECT_EQ(get(d, "operations[1].x.device_table"), (Integers{0, 3, 4}));
  EXPECT_EQ(get(d, "operations[1].x.size_bytes"), Integers{32});
  std::size_t count = 0;
  EXPECT_TRUE(gives(
      kernels_descriptor_get(d.get(), "operations[2].axes", KERNELS_INT64, 0, &count, nullptr),
      KERNELS_INVALID_VALUE, "count of operations is 2"));
}

TEST(CApi, PlansWithOptionsAndRunsByUid) {
  ReductionDescriptor deep = rows;
  deep.x.set_dim({2, 1 << 18});
  const Document document{.operations = {{deep, {.alpha = 0.5}}}};
  const DocumentRun memory(document, {{7, Values(2 << 18, 1)}});
  const Handle options = create("plan_options");
  EXPECT_TRUE(gives(set(options, "max_workspace_bytes", Integers{-1}), KERNELS_INVALID_VALUE));
  EXPECT_TRUE(gives(set(options, "max_workspace_bytes", Integers{0})));
  EXPECT_TRUE(gives(kernels_descriptor_finalize(options.get())));

  kernels_plan* plan = nullptr;
  EXPECT_TRUE(gives(kernels_plan_create(options.get(), nullptr, &plan), KERNELS_INVALID_VALUE));
  ASSERT_TRUE(gives(kernels_plan_create(load(document).get(), options.get(), &plan)));
  std::size_t bytes = 1;
  EXPECT_TRUE(gives(kernels_plan_workspace_bytes(plan, &bytes)));
  EXPECT_EQ(bytes, 0U);
  kernels_descriptor* inferred = nullptr;
  EXPECT_TRUE(gives(kernels_plan_descriptor(plan, &inferred)));
  EXPECT_EQ(get(Handle(inferred, kernels_descriptor_destroy), "y.size_bytes"), Integers{8});

  const Integers uids = {5, 7, 5};
  const std::vector<void*> pointers = {memory.pointers.at(5), memory.pointers.at(7), nullptr};
  const auto execute = [&](std::size_t count) {
    return kernels_plan_execute(plan, count, uids.data(), pointers.data(), nullptr, 0, nullptr);
  };
  EXPECT_TRUE(gives(execute(1), KERNELS_INVALID_VALUE, "the uid 7"));
  EXPECT_TRUE(gives(execute(3), KERNELS_INVALID_VALUE, "two pointers"));
  EXPECT_TRUE(gives(execute(2)));
  EXPECT_TRUE(holds(memory.result(5), {1 << 17, 1 << 17}));
  kernels_plan_destroy(plan);
}

TEST(CApi, NullsAreErrorsAndEachThreadHasItsOwnMessage) {
  const Handle d = create("reduction");
  kernels_descriptor* made = d.get();
  std::size_t size = 0;
  for (const kernels_status status :
       {kernels_descriptor_create(nullptr, &made), kernels_descriptor_create("quantize", nullptr),
        kernels_descriptor_set(nullptr, "axes", KERNELS_INT64, 0, nullptr),
        kernels_descriptor_set(d.get(), nullptr, KERNELS_INT64, 0, nullptr),
        kernels_descriptor_set(d.get(), "axes", KERNELS_INT64, 1, nullptr),
        kernels_descriptor_set(d.get(), "axes", 3, 0, nullptr),
        kernels_descriptor_finalize(nullptr), kernels_descriptor_from_json(nullptr, &made),
        kernels_plan_workspace_bytes(nullptr, &size), kernels_plan_descriptor(nullptr, &made),
        kernels_plan_execute(nullptr, 0, nullptr, nullptr, nullptr, 0, nullptr)}) {
    EXPECT_EQ(status, KERNELS_INVALID_VALUE);
  }
  EXPECT_EQ(made, nullptr);
  kernels_descriptor_destroy(nullptr);
  kernels_plan_destroy(nullptr);
  std::thread([] { EXPECT_STREQ(kernels_last_error(), ""); }).join();
  EXPECT_STREQ(kernels_last_error(), "plan is null");
}

}  // namespace
}  // namespace kernels::tests
