#include "rpc/service.hpp"

#include <gmock/gmock.h>

#include "runtime/package_file.hpp"
#include "runtime/packages.hpp"

namespace tilewright {
namespace {

using testing::HasSubstr;
using testing::ThrowsMessage;

TEST(Service, RefusesACountThatWouldWrap) {
  const Archive stored = package_to_archive(two_additions(Memory::Host));
  Message load = {{{"do", "load"},
                   {"package", stored.text},
                   {"threads", 1},
                   {"device", ""},
                   {"cache", false},
                   {"max_kernel_ms", 0},
                   {"max_launches_in_flight", 0},
                   {"guarded", false}},
                  stored.tensors};
  Service service;
  service.handle(load);

  Message bench = {{{"do", "bench"}, {"plan", BenchPlan{.runs = 1}}}};
  bench.head["inputs"] = bench.put({{"x", ramp(64)}});
  bench.head["plan"]["warmup_runs"] = 1 - (int64_t{1} << 32);
  EXPECT_THAT([&] { service.handle(bench); },
              ThrowsMessage<InputError>(HasSubstr("warmup_runs cannot be -4294967295")));
  load.head["threads"] = (int64_t{1} << 32) + 1;
  EXPECT_THAT([&] { service.handle(load); },
              ThrowsMessage<InputError>(HasSubstr("threads cannot be 4294967297")));
}

}  // namespace
}  // namespace tilewright
