#include "targets/opencl/passes.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include "core/error.hpp"
#include "ir/elementwise.hpp"
#include "ir/half_words.hpp"
#include "ir/intrinsics.hpp"
#include "targets/opencl/expressions.hpp"
#include "targets/opencl/matrix_units.hpp"
#include "targets/opencl/programs.hpp"
#include "targets/opencl/ptx.hpp"

namespace tilewright::targets {
namespace {

using namespace Halide::Internal;

/// Innermost loops of at most this many steps are left for the driver to unroll, which keeps the source
/// small.
constexpr int kLongestUnrolledLoop = 8;

/// What must be known of a statement before it is printed.
struct Survey {
  explicit Survey(const Stmt& body) {
    for (const Load* load : nodes_in<Load>(body)) note(load->name, load->index);
    for (const Store* store : nodes_in<Store>(body)) note(store->name, store->index);
    for (const For* loop : nodes_in<For>(body)) {
      if (loop->for_type == ForType::GPUThread) threads = std::max(threads, constant_extent(*loop));
    }
  }

  void note(const std::string& array, const Expr& index) {
    const auto* ramp = index.as<Ramp>();
    const bool is_dense = ramp != nullptr && is_const_one(ramp->stride);
    if (is_dense ? !is_const(ramp->base) : index.type().is_vector() || !is_const(index))
      indexed.insert(array);
    widest[array] = std::max(widest[array], index.type().lanes());
  }

  /// The lanes of the vectors that a private array can be declared with: 1 if it is indexed at run time.
  int lanes_of(const std::string& array) const {
    return indexed.contains(array) || !is_vector_width(widest.at(array)) ? 1 : widest.at(array);
  }

  int threads = 1;
  std::map<std::string, int> widest;
  std::set<std::string> indexed;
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
      print_block(fmt::format("if ({})", bare(expressions_.print(branch->condition).text)),
                  branch->then_case);
      if (branch->else_case.defined()) print_block("else", branch->else_case);
    } else if (const auto* allocation = statement.as<Allocate>()) {
      print_allocation(*allocation);
    } else if (const auto* store = statement.as<Store>()) {
      print_store(*store);
    } else if (const auto* evaluate = statement.as<Evaluate>()) {
      if (const auto* call = evaluate->value.as<Call>()) print_call(*call);
    } else {
      throw InternalError("OpenCL C has no form for a statement of kind {}",
                          static_cast<int>(statement.node_type()));
    }
  }

  /// Those before a kTurnCall, which it takes out of the source.
  std::string early_lines;

 private:
  void print_block(const std::string& heading, const Stmt& body) {
    source_.open(heading);
    print(body);
    source_.close();
  }

  void print_call(const Call& call) {
    if (call.name == kBarrierCall) source_.line("barrier(CLK_LOCAL_MEM_FENCE);");
    if (call.name == kTurnCall) early_lines = source_.take_lines();
    if (const Load* load = call.name == ir::kAskCall ? call.args[0].as<Load>() : nullptr) {
      const Place place = expressions_.place(load->name, load->index, {});
      ask_for(source_, operation(place.array.name, "+", place.index.text));
    }
  }

  void print_loop(const For& loop) {
    const std::optional<int64_t> extent = as_const_int(loop.extent);
    const std::string end = !extent                 ? source_.hold(expressions_.print(loop.extent)).text
                            : source_.keeps_loops() ? source_.opaque(static_cast<int>(*extent))
                                                    : std::to_string(*extent);
    const std::string counter = source_.new_name("i");
    std::string steps = "++" + counter;
    for (const auto& [name, step] : std::exchange(expressions_.cursors, {}))
      steps += fmt::format(", {} += {}", name, step);
    if (!source_.keeps_loops() && extent && extent <= kLongestUnrolledLoop &&
        nodes_in<For>(loop.body).empty())
      source_.line("#pragma unroll");
    expressions_.bind_counter(loop.name, counter, 0, extent.value_or(INT32_MAX) - 1);
    print_block(fmt::format("for (int {0} = 0; {0} < {1}; {2})", counter, end, steps), loop.body);
    expressions_.unbind(loop.name);
  }

  void print_allocation(const Allocate& allocation) {
    const int lanes = survey_.lanes_of(allocation.name),
              count = ir::ceil_div(allocation.constant_allocation_size(), lanes);
    const Array array{
        source_.new_name(allocation.name.substr(0, allocation.name.find_first_of("0123456789"))),
        Space::Private,
        allocation.type,
        true,
        lanes,
        count == 1};
    if (array.is_single) {
      source_.declare_variable(array.type.with_lanes(lanes), array.name);
    } else {
      source_.line(
          fmt::format("{} {}[{}];", source_.type_name(array.type.with_lanes(lanes)), array.name, count));
    }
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
    const Term value = is_const_one(store.predicate) &&
                               expressions_.arrays.at(store.name).space == Space::Private &&
                               survey_.lanes_of(store.name) == store.value.type().lanes()
                           ? expressions_.print_for_one_use(store.value)
                           : expressions_.print(rounds ? rounding->value : store.value);
    const Place to = expressions_.place(store.name, store.index, store.alignment);
    if (is_const_one(store.predicate)) return write(source_, to, value);
    const Term predicate = expressions_.print(store.predicate);
    for (int lane = 0; lane < to.lanes; ++lane) {
      source_.line(fmt::format("if ({}) {}", bare(predicate.lane(lane)),
                               write_lane(source_, to, lane, value.lane(lane))));
    }
  }

  const Survey& survey_;
  Source& source_;
  ExpressionPrinter& expressions_;
};

std::string declare_parameters(const ir::Pipeline& pipeline, const LoweredKernel& kernel, Source& source,
                               ExpressionPrinter& expressions) {
  std::vector<std::string> parameters;
  for (const int index : kernel.buffers) {
    const ir::Buffer& buffer = pipeline.buffers[index];
    constexpr std::array kStems = {"input", "output", "weights", "scratch"};
    const Array array{source.new_name(kStems[static_cast<size_t>(buffer.kind)]),
                      buffer.image_width > 0 ? Space::Image : Space::Global, ir::storage_type(buffer.dtype),
                      kernel.written.contains(index)};
    expressions.arrays[ir::buffer_name(index)] = array;
    if (array.space == Space::Image) {
      parameters.push_back(
          fmt::format("{} image2d_t {}", array.writable ? "__write_only" : "__read_only", array.name));
    } else {
      parameters.push_back(fmt::format("__global {}{}* restrict {}", array.writable ? "" : "const ",
                                       source.storage_name(array.type), array.name));
    }
  }
  for (int scalar = 0; scalar < std::ssize(kernel.scalars); ++scalar) {
    parameters.push_back("const int " + ir::scalar_name(scalar));
    expressions.bind_counter(ir::scalar_name(scalar), ir::scalar_name(scalar), kernel.scalars[scalar].least(),
                             kernel.scalars[scalar].most());
  }
  return fmt::format("{}", fmt::join(parameters, ",\n    "));
}

void declare_words(const LoweredKernel& kernel, const Survey& survey, Source& source,
                   ExpressionPrinter& expressions) {
  for (const int index : kernel.buffers) {
    const std::string buffer = ir::buffer_name(index);
    if (!survey.widest.contains(ir::words_name(buffer))) continue;
    const Array words{source.new_name("words"), Space::Global, Halide::UInt(32), false};
    source.line(fmt::format("__global const uint* const {} = (__global const uint*){};", words.name,
                            expressions.arrays.at(buffer).name));
    expressions.arrays[ir::words_name(buffer)] = words;
  }
}

/// The names under which the kernel's constants are read.
std::set<std::string> constants_of(const ir::Pipeline& pipeline, const LoweredKernel& kernel) {
  std::set<std::string> names;
  for (const int index : kernel.buffers) {
    if (pipeline.buffers[index].kind == ir::BufferKind::Constant)
      names.insert({ir::buffer_name(index), ir::words_name(ir::buffer_name(index))});
  }
  return names;
}

int64_t declare_local_arrays(const LocalArrays& arrays, Source& source, ExpressionPrinter& expressions) {
  int64_t bytes = 0;
  for (const auto& [name, array] : arrays) bytes = std::max(bytes, array.end);
  for (const auto& [name, array] : arrays) {
    const Array& declared = expressions.arrays[name] = {source.new_name("shared"), Space::Local, array.type};
    source.line(fmt::format("__local {0}* const {1} = (__local {0}*)(shared + {2});",
                            source.storage_name(array.type), declared.name, array.begin / 32));
  }
  return bytes;
}

}  // namespace

GeneratedKernel generate_opencl(const ir::Pipeline& pipeline, const ir::Kernel& kernel) {
  const LoweredKernel lowered = lower(pipeline, kernel);
  LocalArrays arrays;
  Stmt body = pipeline.half_arithmetic ? narrow_to_half(lowered.body) : lowered.body;
  body = lay_out_local_arrays(body, kernel.prefetch == ir::Prefetch::DoubleBuffer, arrays);
  if (kernel.prefetch != ir::Prefetch::None) body = prefetch_local_arrays(body, arrays);
  body = insert_barriers(common_subexpression_elimination(body), arrays);
  if (kernel.subgroup_size > 0) body = use_block_reads(body, kernel.subgroup_size);

  const Survey survey(body);
  Source source(pipeline.half_arithmetic, pipeline.keeps_loops);
  if (kernel.subgroup_size > 0) source.require_extension("cl_intel_subgroups");
  ExpressionPrinter expressions(source);
  const std::string parameters = declare_parameters(pipeline, lowered, source, expressions);
  const int64_t local_bytes = declare_local_arrays(arrays, source, expressions);
  declare_words(lowered, survey, source, expressions);
  // Which work-item gets which place in a subgroup is the driver's choice, and shuffles and block reads go by
  // that place.
  source.line(kernel.subgroup_size == survey.threads ? "const int thread = get_sub_group_local_id();"
                                                     : "const int thread = get_local_id(0);");
  expressions.bind_counter("thread", "thread", 0, survey.threads - 1);
  expressions.bind_counter("group", "group", 0, kernel.blocks.most() - 1);
  body = share_indices(body, survey.threads);
  if (pipeline.asks_ahead) body = load_constants_first(body, constants_of(pipeline, lowered));
  StatementPrinter printer(survey, source, expressions);
  printer.print(body);
  const std::string late_lines = source.take_lines();

  Callable callable = callable_of(source, parameters, printer.early_lines, late_lines);
  const std::vector<const Call*> calls = nodes_in<Call>(body);
  callable.uses_matrix_unit = std::ranges::count(calls, ir::kMatrixProductCall, &Call::name) > 0;
  if (callable.uses_matrix_unit || std::ranges::count(calls, ir::kExchangeCall, &Call::name) > 0)
    callable.exchange_words = exchange_words(survey.threads, callable.uses_matrix_unit);
  if (local_bytes > 0) declare_shared(source, local_bytes);
  if (callable.exchange_words > 0) declare_exchange(source, callable.exchange_words);
  for (int position = 0; pipeline.asks_ahead && position < std::ssize(lowered.buffers); ++position) {
    const ir::Buffer& buffer = pipeline.buffers[lowered.buffers[position]];
    const int64_t bytes = buffer.elements * size_of(buffer.dtype);
    if (buffer.kind != ir::BufferKind::Constant || bytes > kernel.largest_read_whole) continue;
    callable.asked[position] = bytes;
    ask_ahead(source, expressions.arrays.at(ir::buffer_name(lowered.buffers[position])).name, bytes);
  }
  // The offset is how a long launch is run in slices. Dividing the global id would give the same number, but
  // compilers would not know that it is the same in all threads, and would spend a register in each on it.
  source.line(fmt::format("const int group = (uint)get_group_id(0) + (uint)get_global_offset(0) / {};",
                          survey.threads));

  std::string attributes = fmt::format("__attribute__((reqd_work_group_size({}, 1, 1)))", survey.threads);
  if (kernel.registers > 0) attributes = allow_registers(source, kernel.registers, attributes);
  if (kernel.subgroup_size > 0)
    attributes += fmt::format(" __attribute__((intel_reqd_sub_group_size({})))", kernel.subgroup_size);
  Program program =
      program_of(source, attributes, parameters, source.take_lines() + printer.early_lines + late_lines);
  program.local_memory_bytes = local_bytes;
  program.subgroup_size = kernel.subgroup_size;
  return {std::move(program), lowered.buffers,    kernel.blocks,      survey.threads,
          lowered.scalars,    lowered.conditions, std::move(callable)};
}

}  // namespace tilewright::targets
