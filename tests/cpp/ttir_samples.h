#pragma once

#include <array>
#include <string_view>

// Kernels in Triton's IR. Each takes two pointers and an integer.
namespace keel::samples {

// Program p doubles the elements 64p to 64p + 63 that are below n.
inline constexpr std::string_view kDouble = R"(#loc = loc("kernel.py":3:0)
module {
  tt.func public @k(%x: !tt.ptr<f32> {tt.divisibility = 16 : i32} loc("x"(#loc)), %y: !tt.ptr<f32>, %n: i32) attributes {noinline = false} {
    %c64 = arith.constant 64 : i32
    %two = arith.constant dense<2.000000e+00> : tensor<64xf32>
    %p = tt.get_program_id x : i32
    %first = arith.muli %p, %c64 : i32
    %r = tt.make_range {end = 64 : i32, start = 0 : i32} : tensor<64xi32>
    %firsts = tt.splat %first : i32 -> tensor<64xi32>
    %i = arith.addi %firsts, %r : tensor<64xi32>
    %ns = tt.splat %n : i32 -> tensor<64xi32>
    %mask = arith.cmpi slt, %i, %ns : tensor<64xi32>
    %xs = tt.splat %x : !tt.ptr<f32> -> tensor<64x!tt.ptr<f32>>
    %from = tt.addptr %xs, %i : tensor<64x!tt.ptr<f32>>, tensor<64xi32>
    %v = tt.load %from, %mask : tensor<64x!tt.ptr<f32>> loc(#loc1)
    %w = arith.mulf %v, %two : tensor<64xf32>
    %ys = tt.splat %y : !tt.ptr<f32> -> tensor<64x!tt.ptr<f32>>
    %to = tt.addptr %ys, %i : tensor<64x!tt.ptr<f32>>, tensor<64xi32>
    tt.store %to, %w, %mask : tensor<64x!tt.ptr<f32>> loc(#loc3)
    tt.return
  }
}
#loc1 = loc("kernel.py":5:8)
#loc2 = loc("/lib/triton/language/standard.py":9:1)
#loc3 = loc(callsite(#loc2 at "kernel.py":6:4))
)";

// Each program adds 1 to y[0], under the lock x[0] if n is not zero.
inline constexpr std::string_view kCount = R"(module {
  tt.func public @k(%x: !tt.ptr<i32>, %y: !tt.ptr<i32>, %n: i32) {
    %c0 = arith.constant 0 : i32
    %c1 = arith.constant 1 : i32
    %true = arith.constant true
    %locks = arith.cmpi ne, %n, %c0 : i32
    scf.if %locks {
      scf.while : () -> () {
        %old = tt.atomic_cas acq_rel, gpu, %x, %c0, %c1 : (!tt.ptr<i32>, i32, i32) -> i32
        %held = arith.cmpi eq, %old, %c1 : i32
        scf.condition(%held)
      } do {
        scf.yield
      }
    }
    %v = tt.load %y : !tt.ptr<i32> loc("kernel.py":7:0)
    %w = tt.call @next(%v) : (i32) -> i32
    tt.store %y, %w : !tt.ptr<i32> loc("kernel.py":8:0)
    %u = tt.atomic_rmw exch, acq_rel, gpu, %x, %c0, %true : (!tt.ptr<i32>, i32, i1) -> i32
    tt.return
  }
  tt.func private @next(%v: i32) -> i32 attributes {noinline = true} {
    %c1 = arith.constant 1 : i32
    %0 = arith.cmpi sgt, %v, %c1 : i32
    %1 = arith.addi %v, %c1 : i32
    cf.cond_br %0, ^bb1(%1 : i32), ^bb2
  ^bb1(%2: i32):  // 2 preds: ^bb0, ^bb2
    tt.return %2 : i32
  ^bb2:
    cf.br ^bb1(%1 : i32)
  }
}
)";

// Every program counts itself in x[0], and waits until that is n.
inline constexpr std::string_view kBarrier = R"(module {
  tt.func public @k(%x: !tt.ptr<i32>, %y: !tt.ptr<i32>, %n: i32) {
    %c1 = arith.constant 1 : i32
    %u = tt.atomic_rmw add, acq_rel, gpu, %x, %c1 : (!tt.ptr<i32>, i32) -> i32
    %seen = scf.while (%last = %c1) : (i32) -> i32 {
      %v = tt.load %x {isVolatile = true} : !tt.ptr<i32>
      %waits = arith.cmpi slt, %v, %n : i32
      scf.condition(%waits) %v : i32
    } do {
    ^bb0(%v: i32):
      scf.yield %v : i32
    }
    %p = tt.get_program_id x : i32
    %to = tt.addptr %y, %p : !tt.ptr<i32>, i32
    tt.store %to, %seen : !tt.ptr<i32>
    tt.return
  }
}
)";

// It has every kind of operation on tiles, for the fuzzer to start from.
inline constexpr std::string_view kEverything = R"(module {
  tt.func public @k(%x: !tt.ptr<f16>, %y: !tt.ptr<f32>, %n: i32) {
    %c0 = arith.constant 0 : i32
    %c32 = arith.constant 32 : i32
    %zero = arith.constant dense<0xFF800000> : tensor<8x8xf32>
    %pair = arith.constant dense<[1, 2]> : tensor<2xi32>
    %eight = arith.constant dense<8> : tensor<8x1xi32>
    %r = tt.make_range {end = 8 : i32, start = 0 : i32} : tensor<8xi32>
    %rows = tt.expand_dims %r {axis = 1 : i32} : tensor<8xi32> -> tensor<8x1xi32>
    %starts = arith.muli %rows, %eight : tensor<8x1xi32>
    %a = tt.broadcast %starts : tensor<8x1xi32> -> tensor<8x8xi32>
    %columns = tt.reshape %r : tensor<8xi32> -> tensor<1x8xi32>
    %b = tt.broadcast %columns : tensor<1x8xi32> -> tensor<8x8xi32>
    %i = arith.addi %a, %b : tensor<8x8xi32>
    %ns = tt.splat %n : i32 -> tensor<8x8xi32>
    %j = arith.remsi %i, %ns : tensor<8x8xi32>
    %wide = arith.extsi %j : tensor<8x8xi32> to tensor<8x8xi64>
    %xs = tt.splat %x : !tt.ptr<f16> -> tensor<8x8x!tt.ptr<f16>>
    %from = tt.addptr %xs, %wide : tensor<8x8x!tt.ptr<f16>>, tensor<8x8xi64>
    %sum:2 = scf.for %k = %c0 to %n step %c32 iter_args(%acc = %zero, %at = %from) -> (tensor<8x8xf32>, tensor<8x8x!tt.ptr<f16>>)  : i32 {
      %v = tt.load %at evictionPolicy = evict_last : tensor<8x8x!tt.ptr<f16>>
      %t = tt.trans %v {order = array<i32: 1, 0>} : tensor<8x8xf16> -> tensor<8x8xf16>
      %d = tt.dot %v, %t, %acc, inputPrecision = tf32 : tensor<8x8xf16> * tensor<8x8xf16> -> tensor<8x8xf32>
      %next = tt.addptr %at, %b : tensor<8x8x!tt.ptr<f16>>, tensor<8x8xi32>
      scf.yield %d, %next : tensor<8x8xf32>, tensor<8x8x!tt.ptr<f16>>
    } {tt.num_stages = 2 : i32}
    %s = "tt.scan"(%sum#0) <{axis = 0 : i32, reverse = true}> ({
    ^bb0(%l: f32, %h: f32):
      %less = arith.cmpf ult, %l, %h : f32
      %e = scf.if %less -> (f32) {
        scf.yield %l : f32
      } else {
        scf.yield %h : f32
      }
      tt.scan.return %e : f32
    }) : (tensor<8x8xf32>) -> tensor<8x8xf32>
    %top:2 = "tt.reduce"(%s, %i) <{axis = 1 : i32}> ({
    ^bb0(%l: f32, %li: i32, %h: f32, %hi: i32):
      %e = arith.maxnumf %l, %h : f32
      %ei = arith.xori %li, %hi : i32
      tt.reduce.return %e, %ei : f32, i32
    }) : (tensor<8x8xf32>, tensor<8x8xi32>) -> (tensor<8xf32>, tensor<8xi32>)
    %total = "tt.reduce"(%s) <{axis = 0 : i32}> ({
    ^bb0(%l: f32, %h: f32):
      %e = arith.addf %l, %h : f32
      tt.reduce.return %e : f32
    }) : (tensor<8x8xf32>) -> tensor<8xf32>
    %bins = tt.histogram %top#1 : tensor<8xi32> -> tensor<8xi32>
    %g = tt.gather %total[%bins] {axis = 0 : i32} : (tensor<8xf32>, tensor<8xi32>) -> tensor<8xf32>
    %both = tt.join %g, %top#0 : tensor<8xf32> -> tensor<8x2xf32>
    %low, %high = tt.split %both : tensor<8x2xf32> -> tensor<8xf32>
    %f = tt.extern_elementwise %low, %high {libname = "", pure = true, symbol = "__nv_fdiv_rz"} : (tensor<8xf32>, tensor<8xf32>) -> tensor<8xf32>
    %m = "tt.map_elementwise"(%f) <{pack = 2 : i32}> ({
    ^bb0(%l: f32, %h: f32):
      %e = math.exp2 %l : f32
      tt.map_elementwise.return %h, %e : f32, f32
    }) : (tensor<8xf32>) -> tensor<8xf32>
    %small = tt.fp_to_fp %s, rounding = rtz : tensor<8x8xf32> -> tensor<8x8xf8E5M2>
    %scales = arith.trunci %rows : tensor<8x1xi32> to tensor<8x1xi8>
    %scaled = tt.dot_scaled %small scale %scales, %small, %s lhs = e5m2 rhs = e5m2 {fastMath = false} : tensor<8x8xf8E5M2>, tensor<8x1xi8> * tensor<8x8xf8E5M2> -> tensor<8x8xf32>
    tt.print " a \22b\22: " {hex = false, isSigned = array<i32: 0, 1>} : %scaled, %pair : tensor<8x8xf32>, tensor<2xi32>
    %ok = arith.cmpi sge, %bins, %r : tensor<8xi32>
    %clamped = tt.clampf %m, %low, %high, propagateNan = all : tensor<8xf32>
    %chosen = arith.select %ok, %clamped, %low : tensor<8xi1>, tensor<8xf32>
    %ys = tt.splat %y : !tt.ptr<f32> -> tensor<8x!tt.ptr<f32>>
    %to = tt.addptr %ys, %bins : tensor<8x!tt.ptr<f32>>, tensor<8xi32>
    %old = tt.atomic_rmw fadd, relaxed, gpu, %to, %chosen, %ok : (tensor<8x!tt.ptr<f32>>, tensor<8xf32>, tensor<8xi1>) -> tensor<8xf32>
    %numbers = tt.ptr_to_int %to : tensor<8x!tt.ptr<f32>> -> tensor<8xi64>
    %again = tt.int_to_ptr %numbers : tensor<8xi64> -> tensor<8x!tt.ptr<f32>>
    tt.store %again, %old : tensor<8x!tt.ptr<f32>>
    %positive = arith.cmpi sgt, %n, %c0 : i32
    tt.assert %positive, "n > 0" : i1
    tt.return
  }
}
)";

inline constexpr std::array kAll{kDouble, kCount, kBarrier, kEverything};

}  // namespace keel::samples
