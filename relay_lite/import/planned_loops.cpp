// Loops whose bodies stand once in the plan.
#include <algorithm>

#include "ops/live_sizes.hpp"
#include "relay_lite/import/regions.hpp"

namespace tilewright::importers {
namespace {

constexpr int64_t kMostTrips = kMaxTensorElements;
/// So few trips are unrolled.
constexpr int64_t kFewTrips = 2;

bool is_few(const Size& trips) { return trips.is_fixed() && trips.fixed() <= kFewTrips; }

Size with_counter(const Size& size, const Size& counter, const Size& trip) {
  return size.substituted(
      [&](const Symbol& symbol) { return symbol.name == counter.symbol()->name ? trip : Size(symbol); });
}

Size new_counter(GraphBuilder& builder, const Size& limit) {
  return builder.new_symbol("trip", 0, std::max<int64_t>(limit.most() - 1, 1));
}

/// Nothing unless it is a short tensor of integers that all follow from extents.
std::optional<Sizes> integers_in(Term term) {
  const std::optional<KnownTensor> known = term.builder().known(term);
  if (!known || is_float(term.dtype()) || term.dtype() == DType::Bool || !known->sizes().is_known())
    return std::nullopt;
  return known->sizes();
}

/// One of a loop's variables. Only those that are `Carried` need memory.
struct Variable {
  enum Kind { Carried, Invariant, Counting };

  Term initial;
  Kind kind = Carried;
  /// What each trip adds to the elements of one that counts.
  Sizes steps;

  /// A guess from the first trip.
  static Variable of(Term initial, Term next) {
    if (initial.id() == next.id()) return {initial, Invariant};
    const std::optional<Sizes> before = integers_in(initial);
    std::optional<Sizes> steps = integers_in(next);
    if (!before || !steps || initial.type() != next.type()) return {initial};
    std::ranges::transform(*steps, *before, steps->begin(), std::minus<>());
    return {initial, Counting, *steps};
  }

  Sizes counted(const Size& trips) const {
    Sizes values = *integers_in(initial);
    for (size_t index = 0; index < values.size(); ++index) values[index] += steps[index] * trips;
    return values;
  }

  Term after(const Size& trips) const {
    return kind == Invariant
               ? initial
               : cast(reshape(initial.builder().sizes(counted(trips)), initial.shape()), initial.dtype());
  }
};

/// A body as it was converted for a trip that has a symbol.
struct Body {
  Size counter;
  ValueId first = 0;
  /// Of the variables that are carried.
  Terms initial, parameters;
  Term going;
  /// The carried values, then the results.
  Terms outputs;
};

/// Converts the body until each guess about the variables is borne out or given up.
Body convert_body(GraphBuilder& builder, const Size& limit, std::vector<Variable>& variables,
                  const LoopBody& convert) {
  for (;;) {
    Body body{new_counter(builder, limit), next_value(builder)};
    Terms arguments;
    for (const Variable& variable : variables) {
      if (variable.kind != Variable::Carried) {
        arguments.push_back(variable.after(body.counter));
        continue;
      }
      body.initial.push_back(variable.initial);
      arguments.push_back(body.parameters.emplace_back(builder.parameter(variable.initial.type())));
    }
    const Terms outputs = convert_trip(convert, builder.number(body.counter), arguments);
    if (outputs.size() <= variables.size())
      throw InputError("the body does not carry {} values", variables.size());
    body.going = outputs[0];
    bool holds = true;
    auto next = outputs.begin() + 1;
    for (Variable& variable : variables) {
      if (variable.kind == Variable::Carried) {
        body.outputs.push_back(*next);
      } else if (variable.kind == Variable::Invariant
                     ? next->id() != variable.initial.id()
                     : integers_in(*next) != variable.counted(body.counter + 1)) {
        variable.kind = Variable::Carried;
        holds = false;
      }
      ++next;
    }
    body.outputs.insert(body.outputs.end(), next, outputs.end());
    if (holds) return body;
  }
}

struct Length {
  Size most;
  /// Whether nothing ends the loop sooner.
  bool is_exact = false;
  bool operator==(const Length&) const = default;
};

/// How many trips the body's condition allows, from its margins that shrink with each one.
Length length_of(const Body& body, Size limit) {
  const KnownElement going = body.going.builder().known(body.going)->elements[0];
  bool is_exact = going.margins_decide;
  for (const Size& margin : going.margins) {
    const Size first = with_counter(margin, body.counter, 0),
               step = first - with_counter(margin, body.counter, 1);
    if (margin == first - step * body.counter && step.is_fixed() && step.fixed() > 0) {
      limit = min(limit, max((first + step - 1) / step, 0) + 1);
    } else {
      is_exact = is_exact && step == 0 && margin == first && margin.least() > 0;
    }
  }
  return {limit, is_exact};
}

/// Empty if a type is unbounded, or changes from trip to trip.
std::optional<Terms> add_loop(GraphBuilder& builder, const Body& body, const Size& limit, const Size& trips,
                              Term condition, const std::vector<Variable>& variables) {
  for (size_t index = 0; index < body.outputs.size(); ++index) {
    const TensorType type = body.outputs[index].type();
    const auto moves = [&](const Size& size) { return with_counter(size, body.counter, 0) != size; };
    if (!type.is_bounded() || std::ranges::any_of(type.live, moves) ||
        (index < body.parameters.size() && type != body.parameters[index].type()))
      return std::nullopt;
  }
  const Term always = builder.scalar(1, DType::Bool);
  const bool is_counted = trips == limit;
  // A primitive needs an output.
  const bool is_idle = body.outputs.empty();
  const Terms outputs = joined({is_counted ? always : body.going}, is_idle ? Terms{always} : body.outputs);
  const Terms captures = region_of(builder, outputs, body.first).captures;
  const Terms parameters = joined(joined({builder.parameter({DType::Int64, {}})}, body.parameters), captures);
  const ops::Loop loop = {subgraph(builder, parameters, outputs), std::ssize(body.parameters), body.counter,
                          limit, trips};
  const Terms made = builder.add_node(
      loop, joined(joined({builder.number(limit), is_counted ? always : condition}, body.initial), captures));
  Terms results;
  auto next = made.begin();
  for (const Variable& variable : variables)
    results.push_back(variable.kind == Variable::Carried ? *next++ : variable.after(trips));
  if (!is_idle) results.insert(results.end(), next, made.end());
  return results;
}

std::optional<Terms> plan(Term trip_limit, Term condition, const Terms& initial, LoopBody convert) {
  GraphBuilder& builder = condition.builder();
  Size limit = builder.known(trip_limit)->sizes()[0];
  if (!limit.is_known()) {
    condition = condition & less(0, trip_limit);
    convert = [trip_limit, inner = convert](Term trip, const Terms& carried) {
      Terms outputs = inner(trip, carried);
      outputs.at(0) = outputs.at(0) & less(trip + 1, trip_limit);
      return outputs;
    };
  }
  limit = limit.is_known() ? min(max(limit, 0), kMostTrips) : Size(kMostTrips);
  if (is_few(limit) || is_all(condition, false)) return std::nullopt;

  const Terms first = convert_trip(convert, builder.number(0), initial);
  if (first.size() <= initial.size()) return std::nullopt;
  // Unrolled, a loop of constants folds away.
  if (limit.is_fixed() && std::ranges::all_of(first, &Term::is_constant) &&
      first.size() == initial.size() + 1 &&
      std::ranges::none_of(initial, [](Term term) { return is_float(term.dtype()); }))
    return std::nullopt;
  std::vector<Variable> variables;
  std::ranges::transform(initial, std::span(first).subspan(1), std::back_inserter(variables), Variable::of);

  // The counter's range follows from the condition, so the first two trips are looked at before all of them.
  const Length length = length_of(convert_body(builder, 2, variables, convert), limit);
  if (is_few(length.most) && length.is_exact) return std::nullopt;
  const Body body = convert_body(builder, length.most, variables, convert);
  if (length_of(body, limit) != length ||
      (length.most.most() >= kMostTrips && body.outputs.size() != body.parameters.size()))
    return std::nullopt;
  const Size starts = builder.known(condition)->sizes()[0];
  if (length.is_exact && starts.is_known())
    return add_loop(builder, body, length.most * starts, length.most * starts, condition, variables);
  if (body.outputs.empty()) return std::nullopt;
  return add_loop(builder, body, length.most, builder.new_symbol("trips", 0, length.most.most()), condition,
                  variables);
}

}  // namespace

std::optional<Terms> plan_loop(Term trip_limit, Term condition, const Terms& initial, const LoopBody& body) {
  try {
    return plan(trip_limit, condition, initial, body);
  } catch (const InputError&) {
    // The body may need its trip as a number. If it is at fault, it fails again when it is unrolled.
    return std::nullopt;
  }
}

Terms repeat(GraphBuilder& builder, const Size& trips, const Terms& initial, const Recurrence& body) {
  if (!is_few(trips) || trips == 0) {
    std::vector<Variable> variables;
    for (const Term& term : initial) variables.push_back({term});
    const Body converted = convert_body(builder, trips, variables, [&](Term trip, const Terms& carried) {
      return joined({builder.scalar(1, DType::Bool)}, body(builder.sizes_in(trip)[0], carried));
    });
    if (std::optional<Terms> results = add_loop(builder, converted, trips, trips, {}, variables))
      return *std::move(results);
    if (!trips.is_fixed())
      throw InputError("what a loop with a range of lengths carries must have one bounded shape");
  }
  check_node_count(trips.fixed());
  Terms carried = initial;
  std::vector<Terms> results;
  for (int64_t trip = 0; trip < trips.fixed(); ++trip) {
    const Terms outputs = body(trip, carried);
    std::copy_n(outputs.begin(), carried.size(), carried.begin());
    results.resize(outputs.size() - carried.size());
    for (size_t index = 0; index < results.size(); ++index)
      results[index].push_back(outputs[carried.size() + index]);
  }
  for (const Terms& parts : results) carried.push_back(stack(parts, 0));
  return carried;
}

}  // namespace tilewright::importers
