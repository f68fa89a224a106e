#include "schedules/custom/partition.hpp"

#include <algorithm>

#include "core/error.hpp"

namespace tilewright::schedules::custom {
namespace {

using te::Stage;

/// The size of a stage's body, with what is inlined in it.
struct Bulk {
  int64_t weight = 0;
  int depth = 0, stages = 0;

  bool within(const Bulk& limit) const {
    return weight <= limit.weight && depth <= limit.depth && stages <= limit.stages;
  }
};

/// What is inlined unasked, and what may be asked for.
constexpr Bulk kSmall = {200, 60, 4};
constexpr Bulk kLargest = {te::kMaxNodes, te::kMaxDepth, 8};

struct Use {
  const Stage* reader;
  const te::Node* read;
};

struct Facts {
  std::vector<Use> uses;
  bool has_loops = false, is_root = false, is_inline = false, is_staged = false;
  bool is_absorbed = false;
  Bulk bulk;
};

/// Padding and re-indexing cost little to repeat.
bool only_moves(const Stage& stage) {
  return std::ranges::none_of(te::nodes_of(stage.body), [](const te::Node* node) {
    return node->kind == te::NodeKind::Apply && is_float(node->dtype) &&
           !std::holds_alternative<ops::Select>(node->op) && !std::holds_alternative<ops::Cast>(node->op);
  });
}

class Partitioner {
 public:
  Partitioner(const te::Operator& op, std::span<const te::Directive> directives)
      : computed_(std::span(op.stages()).subspan(op.inputs().size())) {
    for (const te::StageRef& stage : computed_) {
      for (const te::Node* node : te::nodes_of(stage->body)) {
        if (node->source) facts_[node->source.get()].uses.push_back({stage.get(), node});
      }
    }
    for (const te::Directive& directive : directives) {
      Facts& facts = facts_[op.stages()[directive.stage].get()];
      facts.has_loops |= !directive.loops.empty();
      facts.is_root |= directive.action == te::Action::Root;
      facts.is_inline |= directive.action == te::Action::Inline;
      if (directive.action == te::Action::Stage) facts_[op.stages()[directive.source].get()].is_staged = true;
    }
  }

  Partition run() {
    std::map<const Stage*, Chain> by_last_stage;
    for (const te::StageRef& stage : computed_) {
      Facts& facts = facts_[stage.get()];
      facts.bulk = bulk_of(*stage);
      if (!facts.is_absorbed && inlines(*stage, facts)) {
        result_.inlined.insert(stage.get());
        continue;
      }
      if (!facts.is_absorbed) {
        const Chain chain = chain_from(*stage);
        by_last_stage[&chain.stored()] = chain;
      }
      if (const auto found = by_last_stage.find(stage.get()); found != by_last_stage.end()) {
        Chain& chain = result_.chains.emplace_back(found->second);
        chain.weight = facts_[chain.head].bulk.weight;
        for (const Stage* next : chain.epilogue) chain.weight += facts_[next].bulk.weight;
      }
    }
    return result_;
  }

 private:
  Bulk bulk_of(const Stage& stage) {
    Bulk bulk;
    for (const te::Node* node : te::nodes_of(stage.body)) {
      const Bulk inner =
          result_.inlined.contains(node->source.get()) ? facts_[node->source.get()].bulk : Bulk{};
      bulk = {bulk.weight + 1 + inner.weight, std::max(bulk.depth, inner.depth),
              std::max(bulk.stages, inner.stages)};
    }
    return {bulk.weight, bulk.depth + stage.body->depth, bulk.stages + 1};
  }

  static bool inlines(const Stage& stage, const Facts& facts) {
    if (stage.reduces() || facts.has_loops || facts.is_root || facts.uses.empty()) return false;
    if (facts.is_inline && !facts.bulk.within(kLargest)) {
      throw InputError("stage \"{}\": it is too large to inline, with {} operations from {} stages in a row",
                       stage.name, facts.bulk.weight, facts.bulk.stages);
    }
    if (facts.is_inline || (facts.is_staged && facts.bulk.within(kLargest))) return true;
    return facts.bulk.within(kSmall) && facts.uses.size() == 1 &&
           (facts.uses[0].reader->points() <= stage.points() || only_moves(stage));
  }

  Chain chain_from(const Stage& head) {
    Chain chain{&head};
    if (!head.reduces() && !facts_[&head].has_loops) return chain;
    while (std::ssize(chain.epilogue) < kSmall.stages) {
      const Facts& last = facts_[&chain.stored()];
      if (last.is_root || last.uses.empty()) break;
      const Stage& next = *last.uses[0].reader;
      Facts& facts = facts_[&next];
      const bool is_aligned = std::ranges::all_of(
          last.uses, [&](const Use& use) { return use.reader == &next && use.read->operands == next.axes; });
      if (!is_aligned || next.type.shape != head.type.shape || next.reduces() || facts.has_loops ||
          facts.is_root || facts.is_inline || facts.is_absorbed || !bulk_of(next).within(kSmall)) {
        break;
      }
      facts.is_absorbed = true;
      chain.epilogue.push_back(&next);
    }
    return chain;
  }

  std::span<const te::StageRef> computed_;
  std::map<const Stage*, Facts> facts_;
  Partition result_;
};

}  // namespace

Partition partition(const te::Operator& op, std::span<const te::Directive> directives) {
  return Partitioner(op, directives).run();
}

}  // namespace tilewright::schedules::custom
