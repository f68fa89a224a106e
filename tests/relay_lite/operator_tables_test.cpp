#include <gtest/gtest.h>

#include <cstdlib>

#include "core/files.hpp"
#include "relay_lite/import/import.hpp"

namespace tilewright {
namespace {

TEST(OperatorTables, AreCurrentInTheDocs) {
  const std::string page = read_file("docs/operators.md");
  const std::string current = page.substr(0, page.find("\n## ")) + operator_tables();
  if (std::getenv("TILEWRIGHT_UPDATE_DOCS")) write_file("docs/operators.md", current);
  EXPECT_EQ(read_file("docs/operators.md"), current) << "run this test with TILEWRIGHT_UPDATE_DOCS=1";
}

}  // namespace
}  // namespace tilewright
