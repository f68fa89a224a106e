#include "ops/te/loop_tree.hpp"

#include <algorithm>

namespace tilewright::te {

LoopTree::LoopTree(const Stage& stage) {
  for (const Expr& axis : stage.axes) order.push_back(add(axis->name, axis->extent(), false));
  for (const Expr& axis : stage.reduce_axes) order.push_back(add(axis->name, axis->extent(), true));
}

int LoopTree::add(const std::string& name, int64_t extent, bool reduces) {
  // Splitting and fusing in turn would double a name each time.
  constexpr size_t kLongestName = 200;
  loops.push_back({name.size() > kLongestName ? "..." + name.substr(name.size() - 20) : name,
                   "loop" + std::to_string(loops.size()),
                   static_cast<int>(std::min<int64_t>(extent, INT32_MAX)), reduces});
  return static_cast<int>(loops.size()) - 1;
}

int LoopTree::apply(Action action, const std::vector<int>& on, int64_t factor) {
  const Loop first = loops[on[0]];
  const auto place = std::ranges::find(order, on[0]);
  if (action == Action::Split) {
    const int64_t steps = std::min<int64_t>(factor, first.extent);
    const int outer = add(first.name + ".outer", (first.extent + steps - 1) / steps, first.reduces);
    relations.push_back({true, on[0], outer, *place = add(first.name + ".inner", steps, first.reduces)});
    order.insert(place, outer);
  } else if (action == Action::Fuse) {
    *place =
        add(first.name + "+" + loops[on[1]].name, int64_t{first.extent} * loops[on[1]].extent, first.reduces);
    relations.push_back({false, *place, on[0], on[1]});
    std::erase(order, on[1]);
  } else if (action == Action::Reorder) {
    auto next = on.begin();
    for (int& loop : order) loop = std::ranges::count(on, loop) > 0 ? *next++ : loop;
  } else if (action <= Action::Thread) {
    loops[on[0]].kind = kind_of(action);
  } else {
    loops[on[0]].holds_copy = true;
  }
  return static_cast<int>(loops.size()) - 1;
}

}  // namespace tilewright::te
