// Views, the stack, and static, global and dynamic shared memory.
gpu.module @m {
  memref.global "private" constant @table : memref<2xf32> = dense<[1.0, 2.0]>
  func.func private @twice(%x: f32) -> f32 {
    %y = arith.addf %x, %x : f32
    return %y : f32
  }
  gpu.func @k(%x: memref<8x8xf32>, %n: index)
      workgroup(%tile: memref<64xf32, #gpu.address_space<workgroup>>)
      private(%own: memref<4xf32, #gpu.address_space<private>>) kernel {
    %i = gpu.thread_id x
    %c0 = arith.constant 0 : index
    %row = memref.subview %x[%i, 0] [1, 8] [1, 1] : memref<8x8xf32> to memref<8xf32, strided<[1], offset: ?>>
    %flat = memref.collapse_shape %x [[0, 1]] : memref<8x8xf32> into memref<64xf32>
    %v = memref.load %row[%n] : memref<8xf32, strided<[1], offset: ?>>
    %stack = memref.alloca() : memref<8xf32>
    memref.store %v, %stack[%i] : memref<8xf32>
    memref.store %v, %tile[%i] : memref<64xf32, #gpu.address_space<workgroup>>
    memref.store %v, %own[%i] : memref<4xf32, #gpu.address_space<private>>
    %table = memref.get_global @table : memref<2xf32>
    %bytes = gpu.dynamic_shared_memory : memref<?xi8, #gpu.address_space<workgroup>>
    %view = memref.view %bytes[%c0][] : memref<?xi8, #gpu.address_space<workgroup>> to memref<16xf32, #gpu.address_space<workgroup>>
    memref.store %v, %view[%i] : memref<16xf32, #gpu.address_space<workgroup>>
    gpu.barrier
    %a = memref.load %stack[%n] : memref<8xf32>
    %b = vector.load %tile[%n] : memref<64xf32, #gpu.address_space<workgroup>>, vector<2xf32>
    %c = memref.load %table[%n] : memref<2xf32>
    %d = func.call @twice(%c) : (f32) -> f32
    %old = memref.atomic_rmw addf %a, %flat[%n] : (f32, memref<64xf32>) -> f32
    %max = memref.atomic_rmw maximumf %d, %flat[%i] : (f32, memref<64xf32>) -> f32
    %mul = memref.generic_atomic_rmw %flat[%c0] : memref<64xf32> {
    ^bb(%now: f32):
      %next = arith.mulf %now, %d : f32
      memref.atomic_yield %next : f32
    }
    memref.store %mul, %row[%i] : memref<8xf32, strided<[1], offset: ?>>
    vector.store %b, %flat[%i] : memref<64xf32>, vector<2xf32>
    gpu.return
  }
}
