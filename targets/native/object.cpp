#include "targets/native/passes.hpp"

#include <sstream>
#include "ir/half_words.hpp"
#include "ir/intrinsics.hpp"
#include "targets/native/instruction_set.hpp"

namespace tilewright::targets {
namespace {

using namespace Halide::Internal;

/// Works out the counters of the nested parallel loops from one task number.
class NumberTasks : public IRMutator {
 public:
  Expr tasks = 1;

 private:
  using IRMutator::visit;

  Stmt visit(const For* loop) override {
    if (loop->for_type != ForType::Parallel) return loop;
    const Stmt body = mutate(loop->body);
    const auto as_unsigned = [](const Expr& value) { return Halide::cast<uint32_t>(value); };
    const Expr task = ir::counter("task");
    const Expr counter =
        is_const(tasks) && is_const(loop->extent)
            ? task / tasks % loop->extent
            : Halide::cast<int32_t>(as_unsigned(task) / as_unsigned(tasks) % as_unsigned(loop->extent));
    tasks = simplify(tasks * loop->extent);
    return LetStmt::make(loop->name, counter, body);
  }
};

Stmt lower_divisions(const Stmt& body) {
  return rewrite<Call>(body, [](const Call& call) -> Expr {
    const std::vector<Expr>& x = call.args;
    if (call.name == ir::kRemainderCall) return x[0] - x[1] * x[2];
    if (call.name != ir::kQuotientCall) return &call;
    const auto wide = [](const Expr& value) {
      const int lanes = value.type().lanes();
      return Halide::cast(Halide::UInt(64, lanes), Halide::cast(Halide::UInt(32, lanes), value));
    };
    return Halide::cast(call.type, wide(x[0]) * wide(x[1]) >> wide(x[2] + 31));
  });
}

}  // namespace

GeneratedKernel generate_native(const ir::Pipeline& pipeline, const ir::Kernel& kernel, const CpuProfile& cpu,
                                const std::string& entry, Linker& linker) {
  const LoweredKernel lowered = lower(pipeline, kernel);
  std::ostringstream listing;
  Stmt body = lower_prefetches(lowered.body);
  listing << lowered.outline;

  std::set<std::string> only_read;
  for (const int buffer : lowered.buffers) {
    if (!lowered.written.contains(buffer))
      only_read.insert({ir::buffer_name(buffer), ir::words_name(ir::buffer_name(buffer))});
  }
  NumberTasks numbering;
  body = numbering.mutate(loop_over_lanes(lower_dots(lower_divisions(body))));
  body = For::make("task", ir::counter("first_task"), ir::counter("task_count"), ForType::Serial,
                   Halide::Partition::Never, Halide::DeviceAPI::None, body);
  body = hoist_loop_invariant_values(common_subexpression_elimination(body));
  body = use_row_pointers(find_intrinsics(expand_math(body, halide_target(cpu))), only_read);
  int words = 0;
  const auto next_word = [&] {
    return Load::make(Halide::UInt(64), "buffers", words++, {}, {}, const_true(), {});
  };
  for (const int buffer : lowered.buffers) {
    const std::string name = ir::buffer_name(buffer);
    body = LetStmt::make(ir::words_name(name), Variable::make(Halide::Handle(), name), body);
    body = LetStmt::make(name, Halide::reinterpret(Halide::Handle(), next_word()), body);
  }
  for (int scalar = 0; scalar < std::ssize(lowered.scalars); ++scalar)
    body = LetStmt::make(ir::scalar_name(scalar), Halide::cast<int32_t>(next_word()), body);

  const auto scalar = [](const char* name, Halide::Type type) {
    return Halide::Argument(name, Halide::Argument::InputScalar, type, 0, {});
  };
  const std::vector<Halide::Argument> arguments = {scalar("buffers", Halide::Handle()),
                                                   scalar("first_task", Halide::Int(32)),
                                                   scalar("task_count", Halide::Int(32))};
  const LoweredFunc function(entry, arguments, body, Halide::LinkageType::External);
  const bool has_dots = std::ranges::any_of(
      nodes_in<Call>(lowered.body), [](const Call* call) { return call->name.starts_with(ir::kNativeDot); });
  linker.add(entry,
             [&](const std::filesystem::path& object) { write_object(function, cpu, has_dots, object); });
  return {{Memory::Host, entry, listing.str()},
          lowered.buffers,
          kernel.blocks.is_live() ? kernel.blocks : Size(as_const_int(numbering.tasks).value()),
          1,
          lowered.scalars,
          lowered.conditions};
}

}  // namespace tilewright::targets
