// Loops, a switch, linalg, printf and an assertion.
gpu.module @m {
  gpu.func @k(%x: memref<16xf32>, %n: index) kernel {
    %i = gpu.thread_id x
    %c0 = arith.constant 0 : index
    %c1 = arith.constant 1 : index
    %one = arith.constant 1.0 : f32
    linalg.fill ins(%one : f32) outs(%x : memref<16xf32>)
    %last = scf.while (%j = %c0) : (index) -> index {
      %more = arith.cmpi ult, %j, %n : index
      scf.condition(%more) %j : index
    } do {
    ^bb(%j: index):
      %next = arith.addi %j, %c1 : index
      scf.yield %next : index
    }
    scf.index_switch %last
    case 2 {
      gpu.printf "thread %lld: %f\n", %i, %one : index, f32
      scf.yield
    }
    default {
      %fits = arith.cmpi ult, %i, %n : index
      cf.assert %fits, "100% inside"
    }
    gpu.return
  }
}
