// Operators that run other subgraphs of the model.
#include "relay_lite/import/control_flow.hpp"

#include "relay_lite/import/regions.hpp"
#include "relay_lite/import/tflite/call.hpp"

namespace tilewright::importers::tflite {
namespace {

constexpr int64_t kMostUnrolledTrips = 4096;

Terms stored_inputs(const Call& call, size_t first = 0) {
  Terms inputs;
  for (size_t input = first; input < call.input_count(); ++input) inputs.push_back(call.stored(input));
  return inputs;
}

/// Runs subgraphs as functions: the variables that they may change follow their arguments and their results.
class Callee {
 public:
  explicit Callee(const Call& call)
      : graph_(call.graph()),
        count_(graph_.variables().is_changed_by(call.op()) ? std::ssize(graph_.variables().values()) : 0) {}

  Terms with_variables(const Terms& terms) const {
    return count_ > 0 ? joined(terms, graph_.variables().values()) : terms;
  }
  Terms without_variables(Terms terms) const {
    graph_.variables().set_values(std::span(terms).last(count_));
    terms.resize(terms.size() - count_);
    return terms;
  }
  Terms run(int64_t subgraph, const Terms& arguments) const {
    return with_variables(graph_.run_subgraph(subgraph, without_variables(arguments)));
  }

 private:
  Subgraph& graph_;
  int64_t count_;
};

Results convert_while(const Call& call) {
  const auto& options = call.options<schema::WhileOptions>();
  const Callee callee(call);
  const auto goes_on = [&](const Terms& carried) {
    const Terms results = call.graph().run_subgraph(options.condition(), callee.without_variables(carried));
    if (results.size() != 1) throw InputError("its condition has {} results, not 1", results.size());
    if (!std::ranges::equal(callee.with_variables({}), std::span(carried).subspan(call.input_count()), {},
                            &Term::id, &Term::id))
      throw InputError("a condition that assigns to a variable is unsupported");
    return reshape(cast(results[0], DType::Bool), {});
  };
  const LoopBody body = [&](Term, const Terms& now) {
    const Terms next = callee.run(options.body(), now);
    return joined({goes_on(next)}, next);
  };
  const Term endless = call.builder().number(kEnd);
  Terms carried = callee.with_variables(stored_inputs(call));
  if (const std::optional<Terms> results = plan_loop(endless, goes_on(carried), carried, body))
    return callee.without_variables(*results);
  // Unrolls the trips that are known, and leaves the rest to the reference.
  for (int64_t trip = 0; trip <= kMostUnrolledTrips; ++trip) {
    const Term going = goes_on(carried);
    if (is_all(going, false)) return callee.without_variables(carried);
    if (!going.constant()) return callee.without_variables(keep_loop(endless, going, carried, body));
    carried = callee.run(options.body(), carried);
  }
  throw InputError("the loop is past the limit of {} trips", kMostUnrolledTrips);
}

Results convert_if(const Call& call) {
  const auto& options = call.options<schema::IfOptions>();
  const Term condition = reshape(cast(call.stored(0), DType::Bool), {});
  const Callee callee(call);
  const Terms arguments = callee.with_variables(stored_inputs(call, 1));
  const auto run = [&](bool taken) {
    return callee.run(taken ? options.then_branch() : options.else_branch(), arguments);
  };
  if (condition.constant()) return callee.without_variables(run(is_all(condition, true)));
  const ValueId first = next_value(call.builder());
  const Terms chosen = run(true), others = run(false);
  const std::optional<Terms> results = select_branch(condition, chosen, others, first);
  return callee.without_variables(results ? *results : keep_branches(condition, chosen, others, first));
}

/// Whatever its name and attributes, a composite means what its decomposition does.
Results convert_composite(const Call& call) {
  const auto* options = call.op().more_options_as_CompositeOptions();
  if (options == nullptr) throw InputError("its options are missing");
  return call.graph().run_subgraph(options->decomposition(), stored_inputs(call));
}

}  // namespace

Operators control_flow_operators() {
  return {
      {"IF", convert_if,
       "Runs on the reference if the data decides between branches that differ in shape or index by data"},
      {"STABLEHLO_COMPOSITE", convert_composite, "As its decomposition"},
      {"WHILE", convert_while, "If what it carries changes shape, it is unrolled or runs on the reference"}};
}

}  // namespace tilewright::importers::tflite
