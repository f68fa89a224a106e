// What each lowering pass makes of a small loop nest.
#include <gmock/gmock.h>

#include <sstream>

#include "ir/elementwise.hpp"
#include "ir/sizes.hpp"
#include "ir/translation.hpp"
#include "targets/native/passes.hpp"
#include "targets/opencl/passes.hpp"

namespace tilewright::targets {
namespace {

using namespace Halide::Internal;
using ir::Coordinates;
using ir::lane;
using ir::LoopKind;
using ir::thread;
using testing::ElementsAre;
using testing::HasSubstr;
using testing::Not;

constexpr int kThreads = 16;

class Lowering : public testing::Test {
 protected:
  static Expr input(const Expr& index) { return ir::load_buffer(0, Halide::Float(32), index); }

  /// Each thread of each group runs `body`.
  void in_groups(const std::function<void(const Expr& group)>& body) { nest.loop(LoopKind::Block, 3, body); }
  ir::Array fill_local(const Expr& first) {
    ir::Array array = nest.allocate(Halide::Float(32), kThreads, te::Space::Local);
    nest.in_threads([&] { nest.assign(array, thread(), input(first + thread())); });
    return array;
  }
  void write_reversed(const ir::Array& array, const Expr& first) {
    nest.in_threads([&] { nest.store({2, first + thread(), array[kThreads - 1 - thread()]}); });
  }
  void copy_in_steps() {
    in_groups([&](const Expr& group) {
      nest.loop(LoopKind::Serial, 10, [&](const Expr& step) {
        const Expr first = (group * 10 + step) * kThreads;
        write_reversed(fill_local(first), first);
      });
    });
  }

  Stmt lowered() const { return lower(pipeline, nest.finish()).body; }
  std::string source(ir::Prefetch prefetch = ir::Prefetch::None) const {
    return generate_opencl(pipeline, nest.finish(prefetch)).program.source;
  }
  static int64_t calls(const Stmt& body, const std::string& name) {
    return std::ranges::count(nodes_in<Call>(body), name, &Call::name);
  }
  static std::string text(const Stmt& body) { return (std::ostringstream() << body).str(); }

  ir::Pipeline pipeline{{{ir::BufferKind::Input},
                         {ir::BufferKind::Input},
                         {ir::BufferKind::Output},
                         {ir::BufferKind::Scratch}}};
  ir::LoopNest nest{kThreads};
  LocalArrays arrays;
};

TEST_F(Lowering, ATileBecomesOneVectorStoreForEachRow) {
  nest.store({{3}, 4}, [&](const Coordinates& at) {
    const Expr index = (thread() * 3 + at[0]) * 4 + lane();
    return ir::Store{2, index, input(index)};
  });
  const LoweredKernel kernel = lower(pipeline, nest.finish());
  EXPECT_THAT(kernel.buffers, ElementsAre(0, 2));
  EXPECT_THAT(kernel.written, ElementsAre(2));
  ASSERT_EQ(nodes_in<Store>(kernel.body).size(), 3);
  for (const Store* store : nodes_in<Store>(kernel.body))
    EXPECT_EQ(store->value.type(), Halide::Float(32, 4));
  ASSERT_EQ(nodes_in<For>(kernel.body).size(), 1);
  EXPECT_EQ(nodes_in<For>(kernel.body)[0]->for_type, ForType::GPUThread);
}

TEST_F(Lowering, ArraysThatAreNeverAliveTogetherShareLocalMemory) {
  std::string outer, first, second;
  in_groups([&](const Expr& group) {
    const ir::Array kept = fill_local(group);
    outer = kept.name;
    for (std::string* name : {&first, &second}) {
      nest.loop(LoopKind::Serial, 2, [&](const Expr& step) {
        const ir::Array array = fill_local(step);
        *name = array.name;
        write_reversed(array, step);
      });
    }
    write_reversed(kept, group);
  });
  EXPECT_TRUE(nodes_in<Allocate>(lay_out_local_arrays(lowered(), false, arrays)).empty());
  EXPECT_EQ(arrays.at(outer).end, 64);
  EXPECT_EQ(arrays.at(first).begin, 64);
  EXPECT_EQ(arrays.at(second).begin, 64);
}

TEST_F(Lowering, OneBarrierStandsBetweenAFillAndItsReaders) {
  in_groups([&](const Expr& group) {
    const ir::Array first = fill_local(group), second = fill_local(group + 1);
    write_reversed(first, group);
    write_reversed(second, group + 100);
  });
  const Stmt laid_out = lay_out_local_arrays(lowered(), false, arrays);
  const std::string result = text(insert_barriers(laid_out, arrays));
  EXPECT_EQ(result.find(kBarrierCall), result.rfind(kBarrierCall));
  EXPECT_GT(result.find(kBarrierCall), result.rfind("buffer0["));
  EXPECT_LT(result.find(kBarrierCall), result.find("buffer2["));
}

TEST_F(Lowering, ALoopAlsoWaitsBeforeItFillsAgain) {
  copy_in_steps();
  const Stmt laid_out = lay_out_local_arrays(lowered(), false, arrays);
  EXPECT_EQ(calls(insert_barriers(laid_out, arrays), kBarrierCall), 2);
}

TEST_F(Lowering, PrefetchingLoadsTheFirstStepBeforeTheLoop) {
  copy_in_steps();
  const std::string plain = source(), ahead = source(ir::Prefetch::Registers);
  EXPECT_GT(plain.find("= p0["), plain.find("for (int"));
  EXPECT_LT(ahead.find("= p0["), ahead.find("for (int"));
  EXPECT_GT(ahead.rfind("= p"), ahead.rfind("barrier("));
}

TEST_F(Lowering, TwoCopiesSaveABarrier) {
  copy_in_steps();
  Stmt body = lay_out_local_arrays(lowered(), true, arrays);
  body = insert_barriers(prefetch_local_arrays(body, arrays), arrays);
  EXPECT_EQ(calls(body, kBarrierCall), 1);
  EXPECT_EQ(arrays.begin()->second.end, 2 * 64);
}

TEST_F(Lowering, OnlyLoadsOfNeighboursThatAllThreadsReachBecomeBlockReads) {
  in_groups([&](const Expr& group) {
    nest.in_threads([&] {
      nest.store({2, thread(), input(group * kThreads + thread())});
      nest.store({2, thread() + 16, input(thread() * 2)});
      nest.when(thread() < group, [&] { nest.store({2, thread() + 32, input(thread())}); });
    });
  });
  EXPECT_EQ(calls(use_block_reads(lowered(), kThreads), kBlockReadCall), 1);
  EXPECT_EQ(calls(use_block_reads(lowered(), 2 * kThreads), kBlockReadCall), 0);
}

TEST_F(Lowering, TheEmitterUsesTheWidestAccessThatIsSafe) {
  nest.store({{}, 4}, [&](const Coordinates&) {
    return ir::Store{2, thread() * 4 + lane(), input(thread() * 4 + lane() + 1)};
  });
  EXPECT_THAT(source(), HasSubstr("reqd_work_group_size(16, 1, 1)"));
  EXPECT_THAT(source(), HasSubstr("vload4(0, p0 + 1)"));
  EXPECT_THAT(source(), HasSubstr("*(__global float4*)p1 = "));
  EXPECT_THAT(source(), Not(HasSubstr("barrier")));
}

TEST_F(Lowering, AKernelMayHaveSeveralTotalsAndOutputsAndTakeScalars) {
  const ir::Tile sum = nest.hold({}, Expr(0.0F)), top = nest.hold({}, Expr(0.0F));
  nest.in_threads([&] {
    nest.loop(LoopKind::Serial, 20, [&](const Expr& step) {
      const Expr x = input(ir::value_of(Size(Symbol{"start", 0, 8})) + step * kThreads + thread());
      nest.update(sum, [&](const Coordinates&) { return sum() + x; });
      nest.update(top, [&](const Coordinates&) { return Halide::max(top(), x); });
    });
    nest.store({2, thread(), sum()});
    nest.store({3, thread(), top()});
  });
  EXPECT_THAT(source(),
              HasSubstr("__global const float* restrict input0,\n    __global float* restrict output0,\n"
                        "    __global float* restrict scratch0,\n    const int scalar0)"));
  EXPECT_EQ(source().find("for (int"), source().rfind("for (int"));
}

class Summing : public Lowering {
 protected:
  /// Each thread adds up two neighbours from each of three lines of its own.
  Summing() {
    const ir::Tile sum = nest.hold({{}, 1, "sum"}, Expr(0.0F));
    nest.in_threads([&] {
      nest.loop(LoopKind::Serial, 3, [&](const Expr& step) {
        const Expr first = thread() / 7 * 1000 + thread() % 7 * 2 + step * 50;
        nest.update(sum, [&](const Coordinates&) { return sum() + input(first) * input(first + 1); });
      });
      nest.store({2, thread(), sum()});
    });
  }
};

TEST_F(Summing, ALoopStepsOnePointerAndDividesNothing) {
  const std::string all = source(), loop = all.substr(all.find("for (int"));
  EXPECT_THAT(loop, HasSubstr("++i0, p0 += 50)"));
  EXPECT_THAT(loop, HasSubstr("sum0 += p0[0] * p0[1];"));
  EXPECT_EQ(loop.find_first_of("/%"), std::string::npos);
  EXPECT_THAT(all, HasSubstr("float sum0 = 0.0f;"));
}

TEST_F(Summing, AShortLoopIsUnrolledUnlessRegistersAreFew) {
  EXPECT_THAT(source(), HasSubstr("#pragma unroll"));
  pipeline.keeps_loops = true;
  EXPECT_THAT(source(), Not(HasSubstr("#pragma unroll")));
  EXPECT_THAT(source(), HasSubstr("i0 < OPAQUE(3)"));
}

TEST_F(Lowering, AnIndexThatTwoStoresNeedIsComputedOnce) {
  nest.in_threads([&] {
    for (const int buffer : {2, 3})
      nest.store({buffer, thread(), input(thread() / 7) + static_cast<float>(buffer)});
  });
  EXPECT_NE(source().find("/ 7"), std::string::npos);
  EXPECT_EQ(source().find("/ 7"), source().rfind("/ 7"));
}

TEST_F(Lowering, AMaximumOfVectorsHasNoBranch) {
  nest.store({{}, 4}, [&](const Coordinates&) {
    const Expr index = thread() * 4 + lane();
    return ir::Store{2, index, ir::combine(ops::ReduceKind::Max, input(index), input(index + 64))};
  });
  EXPECT_THAT(source(), HasSubstr("select("));
  EXPECT_THAT(source(), Not(HasSubstr("?")));
}

TEST_F(Lowering, OnlyOneOperationOnHalvesIsDoneInHalf) {
  const auto halves_in = [&](int terms) {
    ir::LoopNest own(kThreads);
    Expr sum;
    for (int term = 0; term < terms; ++term) {
      const Expr x = Halide::cast<float>(ir::load_buffer(0, Halide::Float(16), thread() + term));
      sum = term == 0 ? x : ir::add(sum, x);
    }
    own.in_threads([&] { own.store({2, thread(), Halide::cast(Halide::Float(16), sum)}); });
    return std::ranges::count(nodes_in<Call>(narrow_to_half(lower(pipeline, own.finish()).body)),
                              Halide::Float(16), &Call::type);
  };
  EXPECT_EQ(halves_in(2), 1);
  EXPECT_EQ(halves_in(3), 0);
}

TEST_F(Lowering, OnlyTheFirstPrefetchOfALoopIsIssued) {
  nest.store({{4}}, [&](const Coordinates& at) {
    const Expr index = thread() * 4 + at[0];
    return ir::Store{2, index,
                     ir::call(ir::kPrefetchCall, Halide::Float(32), {input(index), input(index + 64)})};
  });
  const Stmt body = lower_prefetches(lowered());
  EXPECT_EQ(calls(body, ir::kPrefetchCall), 0);
  EXPECT_EQ(calls(body, "prefetch"), 1);
}

TEST_F(Lowering, PairsBecomeAWideningProductAndASumOfNeighbours) {
  nest.store({{}, 8}, [&](const Coordinates&) {
    const Expr pair =
        ir::call(ir::kPairAtCall, Halide::Int(32), {ir::load_buffer(0, Halide::Int(16), thread())});
    return ir::Store{
        2, thread() * 8 + lane(),
        ir::call(ir::kPairProductCall, Halide::Int(32), {pair, ir::load_buffer(1, Halide::Int(32), lane())})};
  });
  const Stmt body = lower_dots(lowered());
  ASSERT_EQ(nodes_in<VectorReduce>(body).size(), 1);
  EXPECT_EQ(nodes_in<VectorReduce>(body)[0]->value.type(), Halide::Int(32, 16));
  EXPECT_EQ(nodes_in<Load>(body)[0]->type, Halide::Int(16, 2));
}

TEST_F(Lowering, ManyScatteredLanesBecomeLoops) {
  const auto gather = [&](int vectors) {
    nest.store({{vectors}, 8}, [&](const Coordinates& at) {
      return ir::Store{2, (thread() * 32 + at[0]) * 8 + lane(), input(lane() * 100 + at[0] + thread())};
    });
    return std::ranges::count(nodes_in<For>(loop_over_lanes(lowered())), "lane", &For::name);
  };
  EXPECT_EQ(gather(2), 0);
  EXPECT_EQ(gather(20), 22);
}

TEST_F(Lowering, CommonFunctionsBecomeArithmeticAndOthersCallTheCLibrary) {
  nest.store({{}, 8}, [&](const Coordinates&) {
    const Expr index = thread() * 8 + lane();
    return ir::Store{2, index, ir::apply(ops::UnaryKind::Sin, ir::apply(ops::UnaryKind::Exp, input(index)))};
  });
  const Stmt body = expand_math(lowered(), Halide::Target("x86-64-linux"));
  EXPECT_THAT(text(body), Not(HasSubstr("exp")));
  EXPECT_EQ(calls(body, "sinf"), 1);
}

}  // namespace
}  // namespace tilewright::targets
