#include "runtime/package_file.hpp"

#include <gmock/gmock.h>

#include "runtime/packages.hpp"
#include "runtime/session.hpp"

namespace tilewright {
namespace {

using testing::HasSubstr;
using testing::ThrowsMessage;

/// two_additions, with its second step on the reference and a constant in that step's graph.
Package mixed_package() {
  Package package = two_additions(Memory::Host);
  Graph graph;
  const TensorType type = package.inputs[0].view.type;
  const ValueId left = graph.add_input("left", type), right = graph.add_input("right", type);
  const ValueId sum = graph.add_node(ops::Binary{ops::BinaryKind::Add}, {left, right})[0];
  const ValueId four = graph.add_constant(Tensor::filled({DType::Float32, {}}, 4));
  graph.add_output("sum", graph.add_node(ops::Binary{ops::BinaryKind::Add}, {sum, four})[0]);
  package.steps[1].kind = StepKind::Reference;
  package.steps[1].graph = graph;
  package.steps[1].launches.clear();
  package.device =
      DeviceProfile{.device_name = "Example", .dedicated_local_mem = false, .extensions = {"one"}};
  return package;
}

TEST(PackageFile, RunsAfterARoundTrip) {
  Package package = mixed_package();
  package.inputs[0].fixed = ramp(64);
  const std::string bytes = package_to_bytes(package);
  const Package loaded = package_from_bytes(bytes_of(bytes));
  EXPECT_EQ(package_to_bytes(loaded), bytes);
  EXPECT_EQ(loaded.device, package.device);
  Session session(loaded);
  EXPECT_EQ(session.run({}).at("y").to_doubles(), two_additions_result(64, 2));
  EXPECT_THROW(session.run({{"x", ramp(64, 1)}}), InputError);
}

TEST(PackageFile, RefusesEveryTruncationAndAlteration) {
  const std::string bytes = package_to_bytes(two_additions(Memory::Device));
  for (size_t position = 0; position < bytes.size(); ++position) {
    ASSERT_THROW(package_from_bytes(bytes_of(bytes).first(position)), InputError);
    std::string altered = bytes;
    altered[position] ^= 4;
    ASSERT_THROW(package_from_bytes(bytes_of(altered)), InputError);
  }
}

TEST(PackageFile, NamesANewerFormat) {
  ArchiveFormat newer = kPackageFormat;
  ++newer.version;
  EXPECT_THAT([&] { package_from_bytes(bytes_of(pack_archive({}, newer))); },
              ThrowsMessage<InputError>(HasSubstr("newer release")));
}

TEST(PackageFile, RefusesANumberThatNoIntegerHolds) {
  // The second is in the graph of the step on the reference.
  for (const std::string_view list : {R"("groups":[)", R"(\"shape\":[)"}) {
    Archive archive = package_to_archive(mixed_package());
    archive.text.insert(archive.text.find(list) + list.size(), "3e38,");
    EXPECT_THAT([&] { package_from_archive(archive); },
                ThrowsMessage<InputError>(HasSubstr("expected an integer")));
  }
}

TEST(PackageFile, RefusesPartsThatDoNotFit) {
  const auto refuses = [](void (*damage)(Package&)) {
    Package package = mixed_package();
    damage(package);
    EXPECT_THROW(package_from_bytes(bytes_of(package_to_bytes(package))), InputError);
  };
  refuses([](Package& package) { package.outputs[0].view.layout.offset = 1; });
  refuses([](Package& package) { package.inputs[0].view.buffer = 4; });
  refuses([](Package& package) { package.buffers[1].constant = ramp(3); });
  refuses([](Package& package) { package.buffers[2].pool_offset = -64; });
  refuses([](Package& package) { package.steps[0].launches[0].program = -1; });
  refuses([](Package& package) { package.steps[1].inputs.pop_back(); });
  refuses([](Package& package) {
    package.steps.push_back({.kind = StepKind::Check,
                             .inputs = {{3, {DType::Int64, {2}}, {{1}, 0, DType::Int64}}},
                             .checks = {{.count = 3, .extent = 1}}});
  });
  refuses([](Package& package) { package.programs[0].runs_on = Memory::Device; });
}

TEST(PackageFile, RefusesAConvoyThatDoesNotFit) {
  const auto stored = [](const std::vector<Convoy>& convoys, Memory memory = Memory::Device) {
    Package package = two_additions(memory);
    package.convoys = convoys;
    return package_from_bytes(bytes_of(package_to_bytes(package)));
  };
  const Convoy sound{0, {0, 1, 2, 3}, {{0, 0}, {1, 0}}, 64};
  EXPECT_EQ(stored({sound}).convoys.at(0).members.at(1).step, 1);
  EXPECT_THROW(stored({sound, sound}), InputError);
  EXPECT_THROW(stored({sound}, Memory::Host), InputError);
  for (const Convoy& damaged : std::vector<Convoy>{{1, {0}, {{0, 0}}, 64},
                                                   {0, {4}, {{0, 0}}, 64},
                                                   {0, {0}, {}, 64},
                                                   {0, {0}, {{2, 0}}, 64},
                                                   {0, {0}, {{0, 1}}, 64},
                                                   {0, {0}, sound.members, INT32_MAX}})
    EXPECT_THROW(stored({damaged}), InputError);
}

}  // namespace
}  // namespace tilewright
