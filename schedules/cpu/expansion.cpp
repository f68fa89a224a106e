#include "schedules/cpu/expansion.hpp"

#include <numeric>

#include "ir/definitions.hpp"
#include "schedules/common/generic.hpp"
#include "schedules/common/items.hpp"
#include "schedules/common/stages.hpp"
#include "schedules/libraries.hpp"
#include "schedules/machine.hpp"

namespace tilewright::schedules {
namespace {

/// A task has `tile_vectors` vectors of channels, in one of the `bands` into which the output's lines are
/// cut. It multiplies `tile_rows` pixels at once, and slides the window over `pixels`.
struct Bands {
  int tile_rows = 1, tile_vectors = 1, pixels = 1, bands = 1;
};

/// The two convolutions' sizes.
struct Geometry {
  Geometry(const Graph& graph, const Node& pointwise, const Node& depthwise, const Target& target)
      : input(graph.type(depthwise.inputs[0]).sizes()),
        output(graph.type(depthwise.outputs[0]).sizes()),
        filter(graph.type(depthwise.inputs[1]).shape),
        sliding(std::get<ops::Conv>(depthwise.op).sliding),
        depth(static_cast<int>(graph.type(pointwise.inputs[1]).shape[1])),
        lanes(static_cast<int>(std::gcd(filter[0], target.cpu.vector_bytes / 4))),
        vectors(static_cast<int>(filter[0] / lanes)),
        held_lines(static_cast<int>(filter[2])),
        padded_width(input[3] + sliding.pads_begin[1] + sliding.pads_end[1]) {}

  Sizes input, output;
  Shape filter;
  ops::Sliding sliding;
  int depth, lanes, vectors, held_lines;
  Size padded_width;
};

/// Writes the loops of one task. The lines that the window covers lie in a ring on the stack, with their
/// padding.
class Task {
 public:
  Task(const Geometry& g, const Bands& b, LoopNest& nest, const Coordinates& item)
      : g_(g),
        b_(b),
        nest_(nest),
        panel_(item[0]),
        band_(item[1]),
        image_(item[2]),
        pitch_(static_cast<int>(g.padded_width.most()) * b.tile_vectors * g.lanes),
        ring_(nest.allocate(Halide::Float(32), int64_t{g.held_lines} * pitch_)) {}

  /// `turn` gives the window, and ends the use of the contraction.
  void run(const ir::Contraction& c, const ir::PackedRhs& rhs, const std::function<ir::Window()>& turn) {
    clear(0, ir::value_of(g_.sliding.pads_begin[1]));
    clear(ir::value_of(g_.sliding.pads_begin[1] + g_.input[3]), ir::value_of(g_.sliding.pads_end[1]));
    const Expr first = band_ * g_.output[2] / b_.bands;
    nest_.repeat((band_ + 1) * g_.output[2] / b_.bands - first, [&](const Expr& step) {
      const int stride = static_cast<int>(g_.sliding.strides[0]);
      const Expr pad = ir::value_of(g_.sliding.pads_begin[0]),
                 top = nest_.let("top", (first + step) * stride);
      const Expr held = Halide::select(step == 0, 0, std::max(0, g_.held_lines - stride));
      const Expr from = nest_.let("from", Halide::max(top + held, pad));
      nest_.repeat(Halide::min(top + g_.held_lines, pad + g_.input[2]) - from, [&](const Expr& index) {
        expand(c, rhs, image_ * g_.input[2] + from + index - pad, nest_.let("start", start_of(from + index)));
      });
      slide(turn(), image_ * g_.output[2] + first + step, top);
    });
  }

 private:
  Expr start_of(const Expr& padded_line) const { return padded_line % g_.held_lines * pitch_; }
  Expr offset_of(const Expr& position, const Expr& vector) const {
    return (position * b_.tile_vectors + vector) * g_.lanes + lane();
  }
  /// Vectors past the last repeat it.
  Expr channel(const Expr& vector) const {
    const Expr index = panel_ * b_.tile_vectors + vector;
    return (g_.vectors % b_.tile_vectors == 0 ? index : Halide::min(index, g_.vectors - 1)) * g_.lanes +
           lane();
  }

  void clear(const Expr& first, const Expr& count) {
    nest_.repeat(count, [&](const Expr& index) {
      nest_.for_each({{b_.tile_vectors, g_.held_lines}, g_.lanes}, [&](const Coordinates& at) {
        nest_.assign(ring_, at[1] * pitch_ + offset_of(first + index, at[0]), 0.0F);
      });
    });
  }

  void expand(const ir::Contraction& c, const ir::PackedRhs& rhs, const Expr& line, const Expr& start) {
    const Runs xs{g_.input[3], b_.tile_rows};
    nest_.loop(LoopKind::Serial, xs.count(), [&](const Expr& run) {
      const Expr x = nest_.let("x", xs.index(run, 0));
      const auto row = [&](const Coordinates& at) { return line * xs.extent + x + at[1]; };
      const Tile sum = nest_.hold({{b_.tile_vectors, b_.tile_rows}, g_.lanes}, c.zero());
      nest_.loop(LoopKind::Serial, c.depth, [&](const Expr& k) {
        nest_.update(sum, [&](const Coordinates& at) {
          return c.accumulate(sum(at), c.lhs(0, row(at), 0, k),
                              rhs.at(0, panel_, k, at[0] * g_.lanes + lane()));
        });
      });
      nest_.for_each(sum.shape, [&](const Coordinates& at) {
        nest_.assign(ring_, start + offset_of(x + at[1] + g_.sliding.pads_begin[1], at[0]),
                     c.finish(sum(at), 0, row(at), channel(at[0])).value);
      });
    });
  }

  void slide(ir::Window window, const Expr& line, const Expr& top) {
    const Runs xs{window.width, b_.pixels};
    window.inner_input = nullptr;
    nest_.loop(LoopKind::Serial, xs.count(), [&](const Expr& run) {
      const Expr x = nest_.let("x", xs.index(run, 0));
      nest_.loop(LoopKind::Serial, b_.tile_vectors, [&](const Expr& vector) {
        window.input = [&](const Expr&, const Expr&, const Expr& tap_line, const Expr& position) {
          return ring_[start_of(top + tap_line) + offset_of(position, vector)];
        };
        nest_.when(panel_ * b_.tile_vectors + vector < g_.vectors, [&] {
          const Tile total =
              slide_window(nest_, window, {channel(vector), line, x, g_.lanes, xs.width}, LoopKind::Serial);
          nest_.store(total.shape, [&](const Coordinates& at) {
            return window.finish(total(at), channel(vector), line, x + at[0]);
          });
        });
      });
    });
  }

  const Geometry& g_;
  const Bands& b_;
  LoopNest& nest_;
  Expr panel_, band_, image_;
  /// The floats in a line of the ring.
  int pitch_;
  ir::Array ring_;
};

struct Expansion {
  Geometry g;
  const Target& target;

  Space<Bands> space() const {
    return {{{"tile_rows", &Bands::tile_rows, up_to({1, 2, 3, 4, 5, 6, 7, 8, 10, 14}, g.input[3].typical())},
             {"tile_vectors", &Bands::tile_vectors, up_to({1, 2, 3, 4}, g.vectors)},
             {"pixels", &Bands::pixels, up_to({1, 2, 3, 4, 5, 6, 7, 8}, g.output[3].typical())},
             {"bands", &Bands::bands, up_to({1, 2, 3, 4, 6, 8, 12, 16}, g.output[2].typical())}}};
  }

  Refusal refusal(const Bands& b) const {
    if ((b.tile_rows + 1) * b.tile_vectors >= target.cpu.vector_registers)
      return "its tile needs more vector registers than there are";
    return stack_refusal(int64_t{4} * g.held_lines * g.padded_width.most() * b.tile_vectors * g.lanes);
  }

  double estimate(const Bands& b) const {
    // Of a width that varies, the last run does about half of its work again.
    const auto runs = [](const Size& width, int run) {
      return width.is_live() ? (width.typical() + 0.5 * (run - 1)) / run : ceil_div(width.typical(), run);
    };
    const double sums = b.tile_rows * b.tile_vectors, loads = b.tile_rows + b.tile_vectors;
    const double step = std::max({sums / 2, loads / 2, 4.0}) + 0.08 * loads + 0.2;
    const double lines =
        g.input[2].typical() + (b.bands - 1.0) * std::max<int64_t>(0, g.held_lines - g.sliding.strides[0]);
    const double expanding = lines * runs(g.input[3], b.tile_rows) * (step * g.depth + 2 * sums + 20);
    const double tap_line = std::max(b.pixels / 2.0, 4.0) * g.filter[3] + 6;
    const double sliding = g.output[2].typical() * runs(g.output[3], b.pixels) * b.tile_vectors *
                           (g.held_lines * tap_line + 2 * b.pixels + 10);
    const double panels = 1.0 * g.output[0].typical() * ceil_div(g.vectors, b.tile_vectors);
    const double all = panels * (expanding + sliding), tasks = panels * b.bands;
    // The threads end about half a task apart.
    return all / std::min<double>(tasks, target.cpu.threads) +
           (target.cpu.threads > 1 ? 0.5 * all / tasks : 0) + machine_of(target).launch;
  }

  Bands initial() const { return space().cheapest(*this); }
};

Schedule fused(const Problem& problem, const Node& pointwise, const Geometry& geometry) {
  const auto self = std::make_shared<const Expansion>(Expansion{geometry, problem.target()});
  Schedule schedule =
      bind_settings(self, {"expansion", 1, Library::Cpu,
                           "a few lines of the 1x1 convolution at a time, and the window over those"});
  schedule.build = problem.builder([self, &pointwise](const ir::Instance& instance, const Config& config) {
    const Geometry& g = self->g;
    const Bands b = self->space().read(config);
    ir::Operands& operands = *instance.operands;
    const ir::Form form = ir::form_of(ir::definition_of(operands.graph(), pointwise)).value();
    // Nothing is stored in this layout.
    operands.turn_to(pointwise, instance.node->inputs[0], {Sizes(g.input.size(), 0)});
    const ir::Contraction c = ir::as_contraction({&operands, &pointwise, &form});
    const ir::PackedRhs rhs = ir::pack_rhs(operands, c, g.lanes * b.tile_vectors, c.depth, c.depth);
    const auto turn = [&] {
      operands.turn_to(*instance.node, operands.graph().outputs()[0].value, operands.workload().output);
      return ir::as_window(instance);
    };
    return Kernels{
        as_tasks({ceil_div(g.vectors, b.tile_vectors), b.bands, g.output[0]}, {1, 1, 1}, {0, 1, 2}, {0, 1, 2},
                 [&](LoopNest& nest, const Coordinates& item) { Task(g, b, nest, item).run(c, rhs, turn); })};
  });
  return schedule;
}

}  // namespace

Candidates expansion_schedules(const Problem& problem, const Node& pointwise,
                               const ContractionTemplate& products) {
  const Workload& workload = problem.workload();
  const Node& depthwise = *problem.probe().node;
  const Geometry g(workload.graph, pointwise, depthwise, problem.target());
  const Size pixel = g.input[1], line = pixel * g.input[3];
  const Layout channels_last{{line * g.input[2], 1, line, pixel}, 0, DType::Float32};
  return {{fused(problem, pointwise, g),
           in_stages(problem,
                     {std::string("apart.") + products.info.name, products.info.version, Library::Cpu,
                      std::string("each convolution by itself; ") + products.info.summary},
                     {{"product_", &pointwise, depthwise.inputs[0], channels_last,
                       [products](const Problem& stage) { return direct_schedule(stage, products); }},
                      {"window_", &depthwise, workload.graph.outputs()[0].value, workload.output,
                       cpu_library().window}},
                     false)
               .value()}};
}

}  // namespace tilewright::schedules
