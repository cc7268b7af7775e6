// Integer math, and the index and affine dialects.
gpu.module @m {
  gpu.func @k(%x: memref<?xi32>, %f: memref<?xf32>, %n: index) kernel {
    %i = gpu.thread_id x
    %c0 = arith.constant 0 : index
    %v = memref.load %x[%i] : memref<?xi32>
    %a = math.ctlz %v : i32
    %b = math.ctpop %a : i32
    %c = math.absi %b : i32
    %d = arith.ceildivsi %c, %v : i32
    %e = arith.floordivsi %d, %v : i32
    %p = math.ipowi %e, %v : i32
    %w = memref.load %f[%i] : memref<?xf32>
    %q = math.fpowi %w, %p : f32, i32
    %j = index.ceildivu %i, %n
    %r:2 = affine.delinearize_index %j into (8, 16) : index, index
    affine.for %t = 0 to 4 {
      %u = affine.apply affine_map<(a)[b] -> (a * 3 + b floordiv 2)>(%t)[%n]
      memref.store %q, %f[%u] : memref<?xf32>
    }
    memref.store %p, %x[%r#1] : memref<?xi32>
    gpu.return
  }
}
