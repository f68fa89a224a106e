#include "schedules/common/attention.hpp"

#include <fmt/format.h>

#include "schedules/common/generic.hpp"
#include "schedules/common/stages.hpp"

namespace tilewright::schedules {
namespace {

/// More scores than this are never written out, so that memory grows with the length and not its square.
constexpr int64_t kMostWrittenScores = int64_t{1} << 22;

/// Nothing if the template cannot do both products.
std::optional<Schedule> apart(const Problem& problem, const ir::AttentionNodes& nodes,
                              const ContractionTemplate& products, bool is_preferred) {
  const auto by_form = [products](const Problem& stage) -> std::optional<Schedule> {
    const ir::Form* form = stage.probe().form;
    if (form != nullptr && form->kind == ir::FormKind::Rows) return row_schedule(stage);
    if (form == nullptr || form->kind != ir::FormKind::Contraction ||
        products.requirement({ir::as_contraction(stage.probe()), stage.target()}))
      return std::nullopt;
    return direct_schedule(stage, products);
  };
  const Workload& workload = problem.workload();
  const ValueId scores = nodes.softmax->inputs[0], weights = nodes.output->inputs[0];
  // Scores may pass the range of a half, but their softmax does not.
  Layout narrow = Layout::dense(workload.graph.type(weights));
  narrow.storage = problem.probe().operands->stored_as(narrow.storage);
  const TemplateInfo& info = products.info;
  return in_stages(problem,
                   {std::string("apart.") + info.name, info.version, info.library,
                    std::string("the products and the softmax by themselves; ") + info.summary},
                   {{"scores_", nodes.scores, scores, Layout::dense(workload.graph.type(scores)), by_form},
                    {"softmax_", nodes.softmax, weights, narrow, by_form},
                    {"output_", nodes.output, workload.graph.outputs()[0].value, workload.output, by_form}},
                   is_preferred);
}

}  // namespace

Candidates attention_schedules(const Problem& problem, const ir::AttentionNodes& nodes,
                               const std::vector<ContractionTemplate>& templates) {
  const Target& target = problem.target();
  const ir::Attention a = ir::as_attention(*problem.probe().operands, nodes);
  Candidates candidates{{shared_attention(problem, nodes)}};
  if (!target.is_gpu()) candidates.schedules.push_back(blocked_attention(problem, nodes));
  if (std::optional<Schedule> schedule = matrix_attention(problem, nodes))
    candidates.schedules.push_back(std::move(*schedule));
  if (std::optional<Schedule> schedule = split_attention(problem, nodes))
    candidates.schedules.push_back(std::move(*schedule));
  if ((a.batches * a.queries * a.keys).most() > kMostWrittenScores) {
    candidates.refusals.push_back(
        fmt::format("not apart, as it may have over {} scores", kMostWrittenScores));
    return candidates;
  }
  // A phone's threads have too few registers to use each load as often in one kernel as in a plain product.
  const bool is_preferred = target.is_mobile() && a.queries.typical() >= 8;
  for (const ContractionTemplate& products : templates) {
    if (std::optional<Schedule> schedule = apart(problem, nodes, products, is_preferred))
      candidates.schedules.push_back(std::move(*schedule));
  }
  return candidates;
}

}  // namespace tilewright::schedules
