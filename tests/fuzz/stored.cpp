// Arrays, packages and the agent's requests.
//
// A package's kernels are a program, which its loader trusts. So they are taken out before a package runs,
// and what is tried is its plan: buffers, pools, views and the steps on the reference.
#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <cstring>
#include <sstream>

#include "core/files.hpp"
#include "core/hash.hpp"
#include "core/npy.hpp"
#include "core/npz.hpp"
#include "rpc/service.hpp"
#include "rpc/tensor_store.hpp"
#include "runtime/package_file.hpp"
#include "runtime/requirements.hpp"
#include "tests/fuzz/fuzz.hpp"

namespace tilewright::fuzz {
namespace {

constexpr size_t kWord = sizeof(uint64_t);
constexpr int64_t kMostSessionBytes = int64_t{2} << 20;

/// Puts an archive's total size and checksum right.
std::string sealed(std::string_view input) {
  std::string bytes(input);
  const uint64_t size = bytes.size();
  if (size < 3 * kWord + Hasher::kDigits) return bytes;
  std::memcpy(&bytes[2 * kWord], &size, kWord);
  bytes.resize(size - Hasher::kDigits);
  return bytes + hash_of(bytes_of(bytes));
}

bool is_quick(const Package& package) {
  int64_t bytes = 0;
  for (const Buffer& buffer : package.buffers) bytes += buffer.pool_offset + buffer.bytes();
  return bytes <= kMostSessionBytes &&
         std::ranges::all_of(package.steps, [](const Step& step) { return fuzz::is_quick(step.graph); });
}

Package without_kernels(Package package) {
  package.native_library.clear();
  for (Buffer& buffer : package.buffers) {
    if (buffer.memory == Memory::Device) buffer.memory = Memory::Host;
    buffer.image_width = 0;
  }
  for (Step& step : package.steps) {
    step.launches.clear();
    if (step.kind == StepKind::Transfer) step.kind = StepKind::Kernel;
  }
  return package;
}

/// A client may send code, or ask for any amount of work. Only the time-out, which kills a worker, stops
/// that.
bool asks_too_much(const Message& request) {
  const Json& head = request.head;
  if (head.contains("package")) {
    const Package package = package_from_archive({head["package"], request.tensors});
    return !package.native_library.empty() || uses_opencl(package) || !is_quick(package);
  }
  const auto is_long = [](const Json& amount) { return amount.is_number() && amount.get<double>() > 4; };
  if (!head.contains("plan")) return is_long(head.value("effort_ms", Json()));
  const Json& plan = head["plan"];
  return plan.is_object() && (std::ranges::any_of(plan, is_long) || plan.value("seconds", 0.0) > 0.01);
}

void serve(const std::string& body, Service& service, TensorStore& store) {
  try {
    Message request = parse_message(unpack_archive(body, kMessageFormat));
    if (store.complete(request) || asks_too_much(request)) return;
    pack_archive(service.handle(request).pack(), kMessageFormat);
  } catch (const std::exception&) {
    // Whatever is not a mistake of the client's or a failure of the device is a bug.
    if (parse_message(current_error_reply()).head["error"] == "internal") throw;
  }
}

/// A member's checksum would hide most changes to a zip file, so its arrays are mostly changed while bare.
void mutate_npy(std::string& bytes, Random& random) {
  constexpr size_t kPreamble = 10;
  const size_t end = bytes.find('\n', kPreamble);
  if (end == std::string::npos) return mutate_bytes(bytes, random);
  std::string header = bytes.substr(kPreamble, end - kPreamble);
  mutate_text(header, random);
  const auto length = static_cast<uint16_t>(header.size() + 1);
  bytes.replace(kPreamble, end - kPreamble, header);
  std::memcpy(&bytes[kPreamble - sizeof(length)], &length, sizeof(length));
}

void mutate_tensor(Tensor& tensor, Random& random) {
  TensorType type = tensor.type();
  std::string bytes(text_of(tensor.bytes()));
  switch (random() % 6) {
    case 0: type.dtype = static_cast<DType>(random() % (static_cast<int>(DType::Float64) + 1)); break;
    case 1: type.shape.insert(type.shape.begin(), random() % 3); break;
    case 2: type.shape.resize(type.shape.size() / 2); break;
    default: mutate_words(bytes, random);
  }
  tensor = Tensor(type);
  std::ranges::copy(bytes_of(bytes).first(std::min<size_t>(bytes.size(), type.bytes())),
                    tensor.bytes().begin());
}

}  // namespace

std::filesystem::path file_with(std::string_view contents) {
  static const int descriptor = memfd_create("input", 0);
  if (ftruncate(descriptor, 0) != 0 || pwrite(descriptor, contents.data(), contents.size(), 0) < 0)
    throw InternalError("cannot write a file in memory");
  return fmt::format("/proc/self/fd/{}", descriptor);
}

void try_npz(std::string_view input) {
  for (const auto& [name, tensor] : read_npz(file_with(input))) {
    const Tensor again = parse_npy(to_npy(tensor));
    if (again.type() != tensor.type() || text_of(again.bytes()) != text_of(tensor.bytes()))
      throw InternalError("the array \"{}\" changed when it was written and read again", name);
    tensor.to_integers();
  }
}

void try_package(std::string_view input) {
  const Package package = package_from_bytes(bytes_of(sealed(input)));
  try {
    if (package.device) check_device_limits(package, *package.device);
  } catch (const LimitError&) {
    return;
  }
  if (!is_quick(package)) return;
  Session session(without_kernels(package), {.guarded = input.size() % 2 == 0});
  TensorMap inputs;
  for (const NamedView& port : package.inputs) {
    if (!port.fixed) inputs[port.name] = example(port.view.type, input.size() / 64);
  }
  session.run(inputs);
}

void try_agent(std::string_view input) {
  const Archive all = unpack_archive(sealed(input), kMessageFormat);
  Service service;
  TensorStore store(1024);
  std::istringstream lines(all.text);
  for (std::string head; std::getline(lines, head);)
    serve(pack_archive({head, all.tensors}, kMessageFormat), service, store);
}

void mutate_npz(std::string& bytes, Random& random) {
  bytes.starts_with(kNpyMagic) ? mutate_npy(bytes, random) : mutate_words(bytes, random);
}

void mutate_archive(std::string& bytes, Random& random) {
  const ArchiveFormat& format = bytes.starts_with(kPackageFormat.signature) ? kPackageFormat : kMessageFormat;
  try {
    Archive archive = unpack_archive(sealed(bytes), format);
    if (!archive.tensors.empty() && random() % 6 == 0) {
      mutate_tensor(archive.tensors[random() % archive.tensors.size()], random);
    } else {
      mutate_text(archive.text, random);
    }
    bytes = pack_archive(archive, format);
  } catch (const InputError&) {
    mutate_words(bytes, random);
  }
}

}  // namespace tilewright::fuzz
