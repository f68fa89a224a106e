#include "targets/convoy.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include "targets/opencl/matrix_units.hpp"
#include "targets/opencl/programs.hpp"
#include "targets/opencl/ptx.hpp"

namespace tilewright::targets {
namespace {

std::string buffer_at(int position) { return fmt::format("buffer{}", position); }
std::string number_at(size_t position) { return fmt::format("numbers.at[{}]", position); }

/// A group asks for its weights before it waits, so they come in while the members before it work.
void call_member(Source& source, const ConvoyMember& member, const std::string& first, size_t end) {
  const GeneratedKernel& code = *member.code;
  for (const std::string& definition : code.callable.definitions) source.require(definition);
  source.line(fmt::format("const int group = place - {};", first));
  for (const auto& [position, bytes] : code.callable.asked)
    ask_ahead(source, buffer_at(member.arguments[position]), bytes, "group", number_at(end) + " - " + first);
  source.line(fmt::format("keep_threads({});", code.group_size));
  std::vector<std::string> arguments(member.arguments.size());
  std::ranges::transform(member.arguments, arguments.begin(), buffer_at);
  for (size_t scalar = 0; scalar < code.scalars.size(); ++scalar)
    arguments.push_back(number_at(end + 1 + scalar));
  source.line(fmt::format("{}({}, shared, exchange, group, ended, {});", code.callable.name,
                          fmt::join(arguments, ", "), first));
}

}  // namespace

// A group waits only for those with lower numbers. NVIDIA's GPUs start groups in that order, on which the
// single-pass scans and split products of its own libraries rely too. So none waits for a group that needs
// its place on the device, however few fit there at once.
Program convoy_program(const std::vector<ConvoyMember>& members, const std::vector<bool>& is_constant,
                       int registers) {
  std::vector<size_t> ends;
  size_t numbers = 0;
  int64_t local_bytes = 32;
  int words = 1;
  for (const ConvoyMember& member : members) {
    ends.push_back(numbers);
    numbers += 1 + member.code->scalars.size();
    local_bytes = std::max(local_bytes, member.code->program.local_memory_bytes);
    words = std::max(words, member.code->callable.exchange_words);
  }

  Source source(false, false);
  define_turns(source);
  declare_shared(source, local_bytes);
  declare_exchange(source, words);

  source.line("const int place = get_group_id(0);");
  for (size_t index = 0; index < members.size(); ++index) {
    source.open(fmt::format("{}if (place < {})", index > 0 ? "else " : "", number_at(ends[index])));
    call_member(source, members[index], index > 0 ? number_at(ends[index - 1]) : "0", ends[index]);
    source.close();
  }
  source.line("end_turn(ended);");

  // Other buffers than the constants may be one memory at different times, and are written as others wait.
  std::vector<std::string> parameters;
  parameters.reserve(is_constant.size());
  for (const bool constant : is_constant)
    parameters.push_back((constant ? "__global const void* restrict " : "__global void* ") +
                         buffer_at(static_cast<int>(parameters.size())));
  source.require(fmt::format("typedef struct {{ int at[{0}]; }} Numbers{0};", numbers));
  source.require(registers_line(registers));
  Program program = program_of(source, "",
                               fmt::format("{},\n    __global uint* ended,\n    const Numbers{} numbers",
                                           fmt::join(parameters, ",\n    "), numbers),
                               source.take_lines());
  program.local_memory_bytes = local_bytes;
  return program;
}

}  // namespace tilewright::targets
