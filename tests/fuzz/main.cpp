// libFuzzer's entry points. The first argument, such as --onnx, picks the target.
#include <google/protobuf/stubs/logging.h>

#include <algorithm>
#include <array>
#include <cstdlib>

#include "core/error.hpp"
#include "tests/fuzz/fuzz.hpp"

namespace {

using namespace tilewright::fuzz;

struct Target {
  std::string_view flag;
  void (*run)(std::string_view);
  void (*mutate)(std::string&, Random&);
};

constexpr std::array<Target, 6> kTargets = {{{"--onnx", try_onnx, mutate_protobuf},
                                             {"--tflite", try_tflite, mutate_words},
                                             {"--caffe", try_caffe, mutate_caffe},
                                             {"--npz", try_npz, mutate_npz},
                                             {"--package", try_package, mutate_archive},
                                             {"--agent", try_agent, mutate_archive}}};

constexpr size_t kLargestTensorBytes = size_t{4} << 20;

const Target* target = nullptr;

}  // namespace

// Tensors come from here. A valid model may ask for gigabytes as it runs, and then gets what a small machine
// would give it.
void* operator new(size_t bytes, std::align_val_t alignment) {
  void* memory = nullptr;
  if (bytes > kLargestTensorBytes || posix_memalign(&memory, static_cast<size_t>(alignment), bytes) != 0)
    throw std::bad_alloc();
  return memory;
}

void operator delete(void* memory, std::align_val_t /*alignment*/) noexcept { std::free(memory); }
void operator delete(void* memory, size_t /*bytes*/, std::align_val_t /*alignment*/) noexcept {
  std::free(memory);
}

extern "C" int LLVMFuzzerInitialize(const int* count, char*** arguments) {
  target = std::ranges::find(kTargets, *count > 1 ? (*arguments)[1] : "", &Target::flag);
  if (target == kTargets.end()) {
    fmt::print(stderr, "expected --onnx, --tflite, --caffe, --npz, --package or --agent first\n");
    std::exit(2);
  }
  // The OpenCL loader then finds no driver. Some cannot be loaded beside the sanitizers.
  setenv("OCL_ICD_VENDORS", "/dev/null", 1);
  google::protobuf::SetLogHandler(nullptr);
  return 0;
}

extern "C" int LLVMFuzzerTestOneInput(const char* data, size_t size) {
  try {
    target->run({data, size});
    return 0;
  } catch (const tilewright::InputError&) {
    return 0;
  } catch (const std::bad_alloc&) {
    return 0;
  }
}

extern "C" size_t LLVMFuzzerCustomMutator(char* data, size_t size, size_t room, unsigned seed) {
  Random random(seed);
  std::string input(data, size);
  do {
    (random() % 8 == 0 ? mutate_bytes : target->mutate)(input, random);
  } while (random() % 3 == 0);
  return input.copy(data, room);
}
