// The one representation of a kernel's loops. The libraries' schedules and users' directives both write it.
//
// A schedule calls these methods in the order in which the kernel is to run. Only loops that are serial or
// over blocks may have a live extent. What comes out are Halide's statements, ready for unrolling and
// vectorisation.
#pragma once

#include <functional>

#include "ir/buffer.hpp"
#include "ir/indexing.hpp"
#include "ops/te/schedule.hpp"

namespace tilewright::ir {

using te::LoopKind;

/// One element written: buffer[address] = value, if every guard holds. `value` is evaluated only then.
struct Store {
  int buffer = 0;
  Expr address, value;
  std::vector<Expr> guards;
};

/// How the loop that fills local memory overlaps with the one that reads it.
enum class Prefetch {
  None,
  /// The next step's operands are loaded into registers while this step's are used.
  Registers,
  /// Also alternates between two copies of the local memory, which saves a barrier a step.
  DoubleBuffer,
};

/// One launch. It may write any number of buffers.
struct Kernel {
  Halide::Internal::Stmt body;
  Prefetch prefetch = Prefetch::None;
  /// If not 0, a work-group is one subgroup of this width.
  int subgroup_size = 0;
  /// Its work-groups, or its tasks.
  Size blocks = 1;
  /// Where the pipeline asks ahead, constants of up to this size. A larger one may be a table of which it
  /// reads little.
  int64_t largest_read_whole = 256 << 10;
  /// If not 0, the registers that NVIDIA's compiler may give each thread. Left to itself it saves them, and
  /// so has few loads on their way at once.
  int registers = 0;
};

/// Where a pipeline asks ahead, a thread also loads up to this many values of constants before all else, if
/// no loop or branch holds those loads. A convoy leaves it some more registers than these.
inline constexpr int kMostEarlyValues = 96;

/// The launches that make one workload's result, and the buffers that they use.
struct Pipeline {
  std::vector<Buffer> buffers;
  std::vector<Kernel> kernels;

  /// Whether they compute in float16, and do not only store it.
  bool half_arithmetic = false;
  /// Whether the driver's compiler should be kept from unrolling serial loops, as registers are few.
  bool keeps_loops = false;
  /// Whether each kernel starts by asking for its constants, so that no later load waits for main memory.
  bool asks_ahead = false;
};

/// The name by which expressions refer to the buffer at a position of Pipeline::buffers.
std::string buffer_name(int buffer);
Expr load_buffer(int buffer, Halide::Type type, const Expr& address);

/// The same for a scalar argument, an int32. `counter` reads it.
inline std::string scalar_name(int64_t position) { return "scalar" + std::to_string(position); }

Expr counter(const std::string& name);
/// The counters of the vector loop and of the loop over a group's threads.
inline Expr lane() { return counter("lane"); }
inline Expr thread() { return counter("thread"); }

/// In a thread's registers or stack, or in a group's local memory.
struct Array {
  std::string name;
  Halide::Type type;

  Expr operator[](const Expr& index) const;
};

/// The size of a small array of vectors. Its extents are innermost first, and loops over them are unrolled.
struct TileShape {
  Shape extents;
  int lanes = 1;
  /// What the generated source calls it.
  const char* name = "part";
};

struct Tile {
  Array array;
  TileShape shape;
  /// More than 1 in local memory, where each thread has a part that the others can read.
  int threads = 1;

  Expr index(const Coordinates& at, const Expr& which_lane = lane(), const Expr& owner = thread()) const;
  Expr operator()(const Coordinates& at = {}, const Expr& which_lane = lane(),
                  const Expr& owner = thread()) const {
    return array[index(at, which_lane, owner)];
  }
};

class LoopNest {
 public:
  using Body = std::function<void()>;
  using TileBody = std::function<void(const Coordinates& at)>;
  using TileValue = std::function<Expr(const Coordinates& at)>;

  explicit LoopNest(int threads = 1) : threads_(threads) {}

  void loop(LoopKind kind, const std::string& name, const Size& extent, const Body& body);
  void loop(LoopKind kind, const Size& extent, const std::function<void(const Expr& counter)>& body);
  /// A serial loop whose extent may differ from item to item. It may not hold a barrier.
  void repeat(const Expr& extent, const std::function<void(const Expr& counter)>& body);
  /// One inside another, outermost first.
  void loops(LoopKind kind, const Sizes& extents, const TileBody& body);
  /// Each thread of the group runs `body`. Barriers are placed between such parts, and never inside one.
  void in_threads(const Body& body);
  void when(const Expr& condition, const Body& body);

  /// These two last to the end of the enclosing body.
  Expr let(const std::string& name, const Expr& value);
  Array allocate(Halide::Type type, int64_t elements, te::Space space = te::Space::Private,
                 const char* stem = "part");
  void assign(const Array& array, const Expr& index, const Expr& value);
  void store(const Store& element);
  /// A kAskCall for each load in a scalar whose address needs no other load.
  void ask_for(const Expr& value);

  /// In each thread, for each vector of a tile.
  void for_each(const TileShape& shape, const TileBody& body);
  Tile hold(const TileShape& shape, const TileValue& value, te::Space space = te::Space::Private);
  Tile hold(const TileShape& shape, const Expr& value);
  void update(const Tile& tile, const TileValue& value);
  void store(const TileShape& shape, const std::function<Store(const Coordinates& at)>& element);

  /// The same for elements whose values may be evaluated whatever their guards say. All are worked out first,
  /// so that their loads are on their way together.
  void store_together(const TileShape& shape, const std::function<Store(const Coordinates& at)>& element);

  Kernel finish(Prefetch prefetch = Prefetch::None, int subgroup_size = 0) const;

 private:
  using Stmt = Halide::Internal::Stmt;
  /// Puts a statement or a declaration before the rest of its body, which is undefined at the end.
  using Part = std::function<Stmt(const Stmt& rest)>;

  Stmt capture(const Body& body);
  void append(const Stmt& statement);

  int threads_;
  bool is_in_threads_ = false;
  int names_ = 0;
  Size blocks_ = 1;
  std::vector<Part> parts_;
};

}  // namespace tilewright::ir
