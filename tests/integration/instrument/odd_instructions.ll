; Two kernels of faults.hip, written with instructions that HIP C++ seldom gives.
target triple = "amdgcn-amd-amdhsa"

; With 64 steps, two of four lanes are on. They read the last two elements, and write the last one and one more.
define amdgpu_kernel void @walk(ptr addrspace(1) %out, ptr addrspace(1) %x, i32 %steps) {
  %one = insertelement <4 x i32> poison, i32 %steps, i32 0
  %all = shufflevector <4 x i32> %one, <4 x i32> poison, <4 x i32> zeroinitializer
  %mask = icmp slt <4 x i32> <i32 62, i32 63, i32 64, i32 65>, %all
  %from = getelementptr float, ptr addrspace(1) %x, i64 62
  %values = call <4 x float> @llvm.masked.load.v4f32.p1(ptr addrspace(1) %from, i32 4, <4 x i1> %mask, <4 x float> zeroinitializer)
  %to = getelementptr float, ptr addrspace(1) %out, i64 63
  call void @llvm.masked.store.v4f32.p1(<4 x float> %values, ptr addrspace(1) %to, i32 4, <4 x i1> %mask)
  ret void
}

; Reads memory that no allocating call returned. The other accesses are never reached.
define amdgpu_kernel void @optional(ptr addrspace(1) %out, ptr addrspace(1) %bias, i32 %far) {
start:
  %own = alloca ptr, addrspace(5)
  %flat = addrspacecast ptr addrspace(5) %own to ptr
  store volatile ptr %flat, ptr addrspace(5) %own
  %again = load volatile ptr, ptr addrspace(5) %own
  %value = load volatile i32, ptr %again
  switch i32 %far, label %end [
    i32 1000, label %never
  ]

never:
  store ptr @callback, ptr addrspace(1) %out
  call void @callback(ptr addrspace(1) %out)
  br label %end

end:
  ret void
}

define void @callback(ptr addrspace(1) %to) {
  store i32 1, ptr addrspace(1) %to
  ret void
}

declare <4 x float> @llvm.masked.load.v4f32.p1(ptr addrspace(1), i32, <4 x i1>, <4 x float>)
declare void @llvm.masked.store.v4f32.p1(<4 x float>, ptr addrspace(1), i32, <4 x i1>)
