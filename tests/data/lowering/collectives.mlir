// Shuffles and reductions across threads.
gpu.module @m {
  gpu.func @k(%x: memref<?xf32>, %y: memref<?xi32>, %z: memref<?xf64>, %h: memref<?xvector<4xf16>>) kernel {
    %i = gpu.thread_id x
    %c0 = arith.constant 0 : index
    %v = memref.load %x[%i] : memref<?xf32>
    %n = memref.load %y[%i] : memref<?xi32>
    %d = memref.load %z[%i] : memref<?xf64>
    %w = memref.load %h[%i] : memref<?xvector<4xf16>>
    %c1 = arith.constant 1 : i32
    %c32 = arith.constant 32 : i32
    %up, %ok = gpu.shuffle up %v, %c1, %c32 : f32
    %at, %ok2 = gpu.shuffle idx %up, %n, %c32 : f32
    %sum = gpu.subgroup_reduce add %at : (f32) -> f32
    %max = gpu.subgroup_reduce maxsi %n cluster(size = 8) : (i32) -> i32
    %wide = gpu.subgroup_reduce add %d : (f64) -> f64
    %half = gpu.subgroup_reduce add %w : (vector<4xf16>) -> vector<4xf16>
    %all = gpu.all_reduce maximumf %sum {} : (f32) -> f32
    %own = gpu.all_reduce %max uniform {
    ^bb(%a: i32, %b: i32):
      %r = arith.xori %a, %b : i32
      gpu.yield %r : i32
    } : (i32) -> i32
    %lane = gpu.lane_id
    %size = gpu.subgroup_size : index
    %group = gpu.subgroup_id : index
    %groups = gpu.num_subgroups : index
    memref.store %all, %x[%lane] : memref<?xf32>
    memref.store %own, %y[%size] : memref<?xi32>
    memref.store %wide, %z[%group] : memref<?xf64>
    memref.store %half, %h[%groups] : memref<?xvector<4xf16>>
    gpu.return
  }
}
