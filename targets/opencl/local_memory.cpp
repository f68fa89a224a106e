#include "targets/opencl/passes.hpp"

#include <algorithm>

namespace tilewright::targets {
namespace {

using namespace Halide::Internal;

Stmt barrier() { return Evaluate::make(Call::make(Halide::Int(32), kBarrierCall, {}, Call::Extern)); }

/// The local arrays that a statement loads from, or stores to.
template <typename Access>
std::set<std::string> arrays_in(const Stmt& statement, const LocalArrays& arrays) {
  std::set<std::string> names;
  for (const Access* access : nodes_in<Access>(statement)) {
    if (arrays.contains(access->name)) names.insert(access->name);
  }
  return names;
}

class ArrayLayout : public IRMutator {
 public:
  ArrayLayout(bool double_buffer, LocalArrays& arrays) : double_buffer_(double_buffer), arrays_(arrays) {}

 private:
  using IRMutator::visit;

  Stmt visit(const For* loop) override {
    const ScopedValue<bool> inside(in_serial_loop_, in_serial_loop_ || loop->for_type == ForType::Serial);
    return IRMutator::visit(loop);
  }

  Stmt visit(const Allocate* allocation) override {
    if (allocation->memory_type != Halide::MemoryType::GPUShared) return IRMutator::visit(allocation);
    const int elements = allocation->constant_allocation_size();
    LocalArray array{allocation->type, ir::round_up(elements, 4), double_buffer_ && in_serial_loop_, top_};
    array.end = top_ + ir::round_up(array.elements * array.type.bytes() * (array.doubled ? 2 : 1), 32);
    arrays_[allocation->name] = array;
    const ScopedValue<int64_t> above(top_, array.end);
    return mutate(allocation->body);
  }

  bool double_buffer_;
  LocalArrays& arrays_;
  bool in_serial_loop_ = false;
  int64_t top_ = 0;
};

using Registers = std::vector<std::pair<std::string, Halide::Type>>;

/// One half of each store to local memory: into a register if `fetches`, or else from there to its place.
Stmt half_of_stores(const Stmt& fill, bool fetches, const LocalArrays& arrays, Registers& registers) {
  registers.clear();
  return rewrite<Store>(fill, [&](const Store& store) -> Stmt {
    if (!arrays.contains(store.name)) return &store;
    const auto [name, type] =
        registers.emplace_back("fetched" + std::to_string(registers.size()), store.value.type());
    const Expr whole = type.is_vector() ? Ramp::make(0, 1, type.lanes()) : Expr(0);
    if (fetches) return Store::make(name, store.value, whole, {}, store.predicate, {0, 0});
    const Expr value = Load::make(type, name, whole, {}, {}, const_true(type.lanes()), {0, 0});
    return Store::make(store.name, value, store.index, {}, store.predicate, store.alignment);
  });
}

/// Sends accesses to a doubled array to the copy that belongs to this step.
Stmt alternate_copies(const Stmt& body, const Expr& step, const LocalArrays& arrays) {
  const auto moved = [&](const auto& access) {
    const auto array = arrays.find(access.name);
    return array != arrays.end() && array->second.doubled ? access.index + step % 2 * array->second.elements
                                                          : access.index;
  };
  const Stmt reading = rewrite<Load>(body, [&](const Load& load) {
    return Load::make(load.type, load.name, moved(load), load.image, load.param, load.predicate, {});
  });
  return rewrite<Store>(reading, [&](const Store& store) {
    return Store::make(store.name, store.value, moved(store), store.param, store.predicate, {});
  });
}

void append_sequence(const Stmt& statement, std::vector<Stmt>& sequence) {
  if (const auto* block = statement.as<Block>()) {
    append_sequence(block->first, sequence);
    append_sequence(block->rest, sequence);
  } else if (const auto* let = statement.as<LetStmt>()) {
    std::vector<Stmt> inner;
    append_sequence(let->body, inner);
    for (const Stmt& part : inner) sequence.push_back(LetStmt::make(let->name, let->value, part));
  } else {
    sequence.push_back(statement);
  }
}

class Prefetcher : public IRMutator {
 public:
  explicit Prefetcher(const LocalArrays& arrays) : arrays_(arrays) {}

 private:
  using IRMutator::visit;

  Stmt visit(const For* loop) override {
    if (loop->for_type == ForType::GPUThread) return loop;
    if (loop->for_type != ForType::Serial) return IRMutator::visit(loop);
    std::vector<Stmt> sequence;
    append_sequence(loop->body, sequence);
    // The copies may themselves read an array that was filled before the loop.
    const std::set<std::string> refilled = arrays_in<Store>(loop->body, arrays_);
    const auto first_use = std::ranges::find_if(sequence, [&](const Stmt& part) {
      return std::ranges::any_of(arrays_in<Load>(part, arrays_),
                                 [&](const std::string& name) { return refilled.contains(name); });
    });
    if (first_use == sequence.begin() || first_use == sequence.end()) return IRMutator::visit(loop);

    const Stmt fill = Block::make({sequence.begin(), first_use});
    Registers registers;
    const Stmt fetch = half_of_stores(fill, true, arrays_, registers);
    const Expr step = ir::counter(loop->name);
    const Stmt body =
        Block::make({half_of_stores(fill, false, arrays_, registers), barrier(),
                     IfThenElse::make(step + 1 < loop->extent, substitute(loop->name, step + 1, fetch)),
                     Block::make({first_use, sequence.end()})});
    Stmt result = Block::make(substitute(loop->name, 0, fetch),
                              For::make(loop->name, 0, loop->extent, loop->for_type, loop->partition_policy,
                                        loop->device_api, alternate_copies(body, step, arrays_)));
    for (const auto& [name, type] : registers) {
      result = Allocate::make(name, type.element_of(), Halide::MemoryType::Register, {type.lanes()},
                              const_true(), result);
    }
    return result;
  }

  const LocalArrays& arrays_;
};

class BarrierInserter : public IRMutator {
 public:
  explicit BarrierInserter(const LocalArrays& arrays) : arrays_(arrays) {}

  using IRMutator::mutate;

  Stmt mutate(const Stmt& statement) override {
    if (!statement.defined()) return statement;
    if (const auto* evaluate = statement.as<Evaluate>(); evaluate && evaluate->value.as<Call>()) {
      pending_ = {};
      return statement;
    }
    const auto* loop = statement.as<For>();
    if (loop != nullptr && loop->for_type == ForType::GPUThread) return after_hazards(statement);
    // A store with no loop over threads round it is where Halide removed a loop over one.
    if (statement.as<Store>() != nullptr) {
      return after_hazards(For::make("only_thread", 0, 1, ForType::GPUThread, Halide::Partition::Never,
                                     Halide::DeviceAPI::None, statement));
    }
    if (loop != nullptr && loop->for_type == ForType::Serial) {
      // A step follows either what came before the loop, or the step before it.
      const Pending before = pending_;
      mutate(loop->body);
      std::erase_if(pending_.reads, [&](const std::string& name) { return arrays_.at(name).doubled; });
      pending_.reads.insert(before.reads.begin(), before.reads.end());
      pending_.writes.insert(before.writes.begin(), before.writes.end());
    }
    return IRMutator::mutate(statement);
  }

 private:
  /// The arrays touched since the last barrier.
  struct Pending {
    std::set<std::string> reads, writes;
  };

  bool overlap(const std::set<std::string>& some, const std::set<std::string>& others) const {
    for (const std::string& one : some) {
      for (const std::string& other : others) {
        if (arrays_.at(one).begin < arrays_.at(other).end && arrays_.at(other).begin < arrays_.at(one).end)
          return true;
      }
    }
    return false;
  }

  Stmt after_hazards(const Stmt& phase) {
    const Pending accesses{arrays_in<Load>(phase, arrays_), arrays_in<Store>(phase, arrays_)};
    const bool hazard = overlap(accesses.reads, pending_.writes) ||
                        overlap(accesses.writes, pending_.reads) || overlap(accesses.writes, pending_.writes);
    if (hazard) pending_ = {};
    pending_.reads.insert(accesses.reads.begin(), accesses.reads.end());
    pending_.writes.insert(accesses.writes.begin(), accesses.writes.end());
    return hazard ? Block::make(barrier(), phase) : phase;
  }

  const LocalArrays& arrays_;
  Pending pending_;
};

}  // namespace

Stmt lay_out_local_arrays(const Stmt& body, bool double_buffer, LocalArrays& arrays) {
  return ArrayLayout(double_buffer, arrays).mutate(body);
}

Stmt prefetch_local_arrays(const Stmt& body, const LocalArrays& arrays) {
  return simplify(Prefetcher(arrays).mutate(body));
}

Stmt insert_barriers(const Stmt& body, const LocalArrays& arrays) {
  if (arrays.empty() || std::ranges::count(nodes_in<For>(body), ForType::GPUThread, &For::for_type) == 0)
    return body;
  return BarrierInserter(arrays).mutate(body);
}

}  // namespace tilewright::targets
