#include "targets/opencl/emitter.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include "core/error.hpp"
#include "core/files.hpp"
#include "core/hash.hpp"
#include "ir/elementwise.hpp"
#include "targets/opencl/block_reads.hpp"
#include "targets/opencl/expressions.hpp"
#include "targets/opencl/local_memory.hpp"

namespace tilewright::targets {
namespace {

using namespace Halide::Internal;

/// Innermost loops of at most this many steps are left for the driver to unroll, which keeps the source
/// small.
constexpr int kLongestUnrolledLoop = 8;

/// What must be known of a statement before it is printed.
class Survey : public IRVisitor {
 public:
  explicit Survey(const Stmt& body) { body.accept(this); }

  /// The lanes of the vectors that a private array can be declared with: 1 if it is indexed at run time.
  int lanes_of(const std::string& array) const {
    return indexed_.contains(array) || !is_vector_width(widest_.at(array)) ? 1 : widest_.at(array);
  }

  int groups = 1, threads = 1;
  bool has_loop = false, has_half_arithmetic = false;

 private:
  using IRVisitor::visit;

  void note(const std::string& array, const Expr& index) {
    const auto* ramp = index.as<Ramp>();
    if (!is_const(ramp != nullptr && is_const_one(ramp->stride) ? ramp->base : index) ||
        (index.type().is_vector() && !(ramp && is_const_one(ramp->stride)))) {
      indexed_.insert(array);
    }
    widest_[array] = std::max(widest_[array], index.type().lanes());
  }
  void visit(const Load* load) override {
    note(load->name, load->index);
    IRVisitor::visit(load);
  }
  void visit(const Store* store) override {
    note(store->name, store->index);
    IRVisitor::visit(store);
  }
  void visit(const Mul* product) override {
    has_half_arithmetic |= product->type.element_of() == Halide::Float(16);
    IRVisitor::visit(product);
  }
  void visit(const For* loop) override {
    has_loop = true;
    if (loop->for_type == ForType::GPUBlock) groups = constant_extent(loop->extent, loop->name);
    if (loop->for_type == ForType::GPUThread)
      threads = std::max(threads, constant_extent(loop->extent, loop->name));
    IRVisitor::visit(loop);
  }

  std::map<std::string, int> widest_;
  std::set<std::string> indexed_;
};

class StatementPrinter {
 public:
  StatementPrinter(const Survey& survey, Source& source, ExpressionPrinter& expressions)
      : survey_(survey), source_(source), expressions_(expressions) {}

  void print(const Stmt& statement) {
    if (const auto* block = statement.as<Block>()) {
      print(block->first);
      print(block->rest);
    } else if (const auto* let = statement.as<LetStmt>()) {
      expressions_.bind(let->name, let->value);
      print(let->body);
      expressions_.unbind(let->name);
    } else if (const auto* loop = statement.as<For>()) {
      print_loop(*loop);
    } else if (const auto* branch = statement.as<IfThenElse>()) {
      print_block(fmt::format("if ({})", expressions_.print(branch->condition).text), branch->then_case);
      if (branch->else_case.defined()) print_block("else", branch->else_case);
    } else if (const auto* allocation = statement.as<Allocate>()) {
      print_allocation(*allocation);
    } else if (const auto* store = statement.as<Store>()) {
      print_store(*store);
    } else if (const auto* evaluate = statement.as<Evaluate>()) {
      const auto* call = evaluate->value.as<Call>();
      if (call != nullptr && call->name == kBarrierCall) source_.line("barrier(CLK_LOCAL_MEM_FENCE);");
    } else {
      throw InternalError("OpenCL C has no form for a statement of kind {}",
                          static_cast<int>(statement.node_type()));
    }
  }

 private:
  void print_block(const std::string& heading, const Stmt& body) {
    source_.open(heading);
    print(body);
    source_.close();
  }

  void print_loop(const For& loop) {
    const int extent = constant_extent(loop.extent, loop.name);
    const std::string counter = loop.for_type == ForType::GPUBlock    ? "group"
                                : loop.for_type == ForType::GPUThread ? "thread"
                                                                      : source_.new_name('i');
    expressions_.bind_counter(loop.name, counter, extent);
    if (loop.for_type == ForType::Serial) {
      if (extent <= kLongestUnrolledLoop && !Survey(loop.body).has_loop) source_.line("#pragma unroll");
      print_block(fmt::format("for (int {0} = 0; {0} < {1}; ++{0})", counter, extent), loop.body);
    } else if (loop.for_type == ForType::GPUThread && extent < survey_.threads) {
      print_block(fmt::format("if (thread < {})", extent), loop.body);
    } else {
      print(loop.body);
    }
    expressions_.unbind(loop.name);
  }

  void print_allocation(const Allocate& allocation) {
    int elements = 1;
    for (const Expr& extent : allocation.extents) elements *= constant_extent(extent, allocation.name);
    const Array array{source_.new_name('r'), Space::Private, allocation.type, true,
                      survey_.lanes_of(allocation.name)};
    source_.line(fmt::format("{} {}[{}];", source_.type_name(array.type.with_lanes(array.lanes)), array.name,
                             (elements + array.lanes - 1) / array.lanes));
    expressions_.arrays[allocation.name] = array;
    print(allocation.body);
  }

  void print_store(const Store& store) {
    // A store of a half rounds by itself.
    const auto* rounding = store.value.as<Cast>();
    const bool rounds = rounding != nullptr && rounding->type.element_of() == Halide::Float(16) &&
                        !source_.half_arithmetic() &&
                        rounding->value.type().element_of() == Halide::Float(32) &&
                        expressions_.arrays.at(store.name).space != Space::Private;
    const Term value = expressions_.print(rounds ? rounding->value : store.value);
    const Place to = expressions_.place(store.name, store.index, store.alignment);
    if (is_const_one(store.predicate)) return write(source_, to, value);
    const Term predicate = expressions_.print(store.predicate);
    for (int lane = 0; lane < to.lanes; ++lane) {
      source_.line(
          fmt::format("if ({}) {}", predicate.lane(lane), write_lane(source_, to, lane, value.lane(lane))));
    }
  }

  const Survey& survey_;
  Source& source_;
  ExpressionPrinter& expressions_;
};

std::string declare_parameters(const ir::Plan& plan, const ir::Kernel& kernel,
                               const std::vector<int>& buffers, Source& source,
                               ExpressionPrinter& expressions) {
  std::vector<std::string> parameters;
  for (const int index : buffers) {
    const ir::Buffer& buffer = plan.buffers[index];
    const Array array{source.new_name('b'), buffer.image_width > 0 ? Space::Image : Space::Global,
                      ir::storage_type(buffer.dtype), index == kernel.destination};
    expressions.arrays[ir::buffer_name(index)] = array;
    if (array.space == Space::Image) {
      parameters.push_back(
          fmt::format("{} image2d_t {}", array.writable ? "__write_only" : "__read_only", array.name));
    } else {
      parameters.push_back(fmt::format("__global {}{}* restrict {}", array.writable ? "" : "const ",
                                       source.storage_name(array.type), array.name));
    }
  }
  return fmt::format("{}", fmt::join(parameters, ",\n    "));
}

int64_t declare_local_arrays(const LocalArrays& arrays, Source& source, ExpressionPrinter& expressions) {
  int64_t bytes = 0;
  for (const auto& [name, array] : arrays) bytes = std::max(bytes, array.end);
  if (bytes > 0) source.line(fmt::format("__local float8 shared[{}];", bytes / 32));
  for (const auto& [name, array] : arrays) {
    const Array& declared = expressions.arrays[name] = {source.new_name('s'), Space::Local, array.type};
    source.line(fmt::format("__local {0}* const {1} = (__local {0}*)(shared + {2});",
                            source.storage_name(array.type), declared.name, array.begin / 32));
  }
  return bytes;
}

}  // namespace

GeneratedKernel generate_opencl(const ir::Plan& plan, const ir::Kernel& kernel) {
  const LoweredKernel lowered = lower(plan, kernel, Halide::Target("x86-64-linux-opencl"));
  LocalArrays arrays;
  Stmt body = lay_out_local_arrays(lowered.body, kernel.prefetch == ir::Prefetch::DoubleBuffer, arrays);
  if (kernel.prefetch != ir::Prefetch::None) body = prefetch_local_arrays(body, arrays);
  body = insert_barriers(common_subexpression_elimination(body), arrays);

  if (kernel.subgroup_size > 0) body = use_block_reads(body, kernel.subgroup_size);

  const Survey survey(body);
  Source source(survey.has_half_arithmetic);
  if (kernel.subgroup_size > 0) source.require_extension("cl_intel_subgroups");
  ExpressionPrinter expressions(source);
  const std::string parameters = declare_parameters(plan, kernel, lowered.buffers, source, expressions);
  const int64_t local_bytes = declare_local_arrays(arrays, source, expressions);
  // Which work-item gets which place in a subgroup is the driver's choice, and shuffles and block reads go by
  // that place.
  source.line(kernel.subgroup_size == survey.threads ? "const int thread = get_sub_group_local_id();"
                                                     : "const int thread = get_local_id(0);");
  // The offset is how a long launch is run in slices. Dividing the global id would give the same number, but
  // compilers would not know that it is the same in all threads, and would spend a register in each on it.
  source.line(fmt::format("const int group = (uint)get_group_id(0) + (uint)get_global_offset(0) / {};",
                          survey.threads));
  StatementPrinter(survey, source, expressions).print(body);

  std::string attributes = fmt::format("__attribute__((reqd_work_group_size({}, 1, 1)))", survey.threads);
  if (kernel.subgroup_size > 0)
    attributes += fmt::format(" __attribute__((intel_reqd_sub_group_size({})))", kernel.subgroup_size);
  const auto text = [&](std::string_view name) {
    return fmt::format("{}__kernel {}\nvoid {}(\n    {}) {{\n{}}}\n", source.preamble(), attributes, name,
                       parameters, source.body());
  };
  const std::string entry = "kernel_" + hash_of(bytes_of(text(""))).substr(0, 16);
  return {{Memory::Device, entry, text(entry), local_bytes, kernel.subgroup_size},
          lowered.buffers,
          survey.groups,
          survey.threads};
}

}  // namespace tilewright::targets
