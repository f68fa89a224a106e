#include "targets/native/object.hpp"

#include <sstream>

#include "targets/native/pairs.hpp"
#include "targets/native/prefetch.hpp"
#include "targets/native/vector_math.hpp"

namespace tilewright::targets {
namespace {

using namespace Halide::Internal;

Expr integer(const char* name) { return Variable::make(Halide::Int(32), name); }

/// Works out the counters of the nested parallel loops from one task number.
class NumberTasks : public IRMutator {
 public:
  int tasks = 1;

 private:
  using IRMutator::visit;

  Stmt visit(const For* loop) override {
    if (loop->for_type != ForType::Parallel) return loop;
    const Stmt body = mutate(loop->body);
    const int extent = constant_extent(loop->extent, loop->name);
    const Expr counter = integer("task") / tasks % extent;
    tasks *= extent;
    return LetStmt::make(loop->name, counter, body);
  }
};

Halide::Target halide_target(const CpuProfile& cpu) {
  std::string text = cpu.platform + "-no_runtime-no_asserts-no_bounds_query";
  for (const std::string& feature : cpu.features) text += "-" + feature;
  return Halide::Target(text);
}

}  // namespace

GeneratedKernel generate_native(const ir::Plan& plan, const ir::Kernel& kernel, const CpuProfile& cpu,
                                const std::string& entry, const std::filesystem::path& object) {
  const Halide::Target target = halide_target(cpu);
  const LoweredKernel lowered = lower(plan, kernel, target);
  std::ostringstream listing;
  Stmt body = lower_prefetches(lowered.body);
  listing << body;

  NumberTasks numbering;
  body = numbering.mutate(lower_pairs(body));
  body = For::make("task", integer("first_task"), integer("task_count"), ForType::Serial,
                   Halide::Partition::Never, Halide::DeviceAPI::None, body);
  body = hoist_loop_invariant_values(common_subexpression_elimination(body));
  body = find_intrinsics(expand_math(body));
  for (int position = 0; position < lowered.buffers.size(); ++position) {
    const Expr address = Load::make(Halide::UInt(64), "buffers", position, {}, {}, const_true(), {});
    body = LetStmt::make(ir::buffer_name(lowered.buffers[position]),
                         Halide::reinterpret(Halide::Handle(), address), body);
  }

  const auto scalar = [](const char* name, Halide::Type type) {
    return Halide::Argument(name, Halide::Argument::InputScalar, type, 0, {});
  };
  const std::vector<Halide::Argument> arguments = {scalar("buffers", Halide::Handle()),
                                                   scalar("first_task", Halide::Int(32)),
                                                   scalar("task_count", Halide::Int(32))};
  Halide::Module module(entry, target);
  // Fast-math then holds only for the arithmetic that is not marked strict.
  module.set_any_strict_float(true);
  module.append(LoweredFunc(entry, arguments, body, Halide::LinkageType::External));
  module.compile({{Halide::OutputFileType::object, object.string()}});
  return {{Memory::Host, entry, listing.str()}, lowered.buffers, numbering.tasks};
}

}  // namespace tilewright::targets
