#include "cli/deployment_file.hpp"

#include <gtest/gtest.h>

#include <cstdlib>

#include "api/tilewright.hpp"
#include "core/files.hpp"
#include "core/metrics.hpp"
#include "runtime/profiles.hpp"

namespace tilewright::cli {
namespace {

namespace fs = std::filesystem;

TEST(DeploymentFile, TwoFaceModelsRunInOneProcessOnASimulatedPhone) {
  const fs::path models = fs::absolute("../shared/models");
  if (!std::getenv("TILEWRIGHT_FULL")) GTEST_SKIP() << "slow: scripts/test --full runs it";
  if (!fs::exists(models)) GTEST_SKIP() << "needs the models in ../shared";
  std::string text = "models:\n";
  for (const auto& [name, size] : {std::pair("mobilefacenet", 112), std::pair("retinaface-mnet25", 160)}) {
    text += fmt::format(
        "  {0}:\n    platform: caffe\n    model_file_path: {1}/{0}/model.prototxt\n    runtime: cpu+gpu\n"
        "    subgraphs:\n      - input_tensors: data\n        input_shapes: 1,{2},{2},3\n",
        name, models.string(), size);
  }
  const fs::path path = fs::path(testing::TempDir()) / "tilewright-faces.yml";
  write_file(path, text);
  const std::vector<DeployedModel> deployed = load_deployment(path, {});
  fs::remove(path);

  std::vector<Session> sessions;
  sessions.reserve(deployed.size());
  for (const DeployedModel& model : deployed)
    sessions.emplace_back(compile(model.graph, model.target, {.simulate = "adreno-650"}),
                          SessionOptions{.simulate = find_profile("adreno-650")});
  for (const size_t index : {0, 1, 0}) {
    const fs::path folder = models / deployed.at(index).name;
    const TensorMap outputs = sessions[index].run(read_npz(folder / "inputs.npz"));
    for (const auto& [name, expected] : read_npz(folder / "expected.npz"))
      EXPECT_EQ(compare(outputs.at(name), expected).problem, "") << name;
  }
}

}  // namespace
}  // namespace tilewright::cli
