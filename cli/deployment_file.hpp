// Reads MACE's deployment files.
#pragma once

#include <filesystem>
#include <string>
#include <vector>

#include "core/progress.hpp"
#include "ops/graph.hpp"

namespace tilewright::cli {

struct DeployedModel {
  /// Safe as a file's name.
  std::string name;
  Graph graph;
  std::string target = "auto";
  int winograd_tile = 4;
  double max_kernel_ms = 0;
};

bool is_deployment_file(const std::filesystem::path& path);

/// Verifies and loads every model of the file, and notes each key that has no effect.
std::vector<DeployedModel> load_deployment(const std::filesystem::path& path, const Reporter& reporter);

}  // namespace tilewright::cli
