; The device's side of `--check memory`. It is added to every instrumented module, and checks/memory_log.py is the
; host's side. It must stay valid for every LLVM from 15 on.
;
; The log, which is each kernel's last parameter:
;
;   zeros     what a dropped read gets
;   sink      where a dropped write goes
;   header    the first row of a tensor in a struct; the first row of an allocation; the number of rows
;   rows      the start and the size of each object:
;               0      unknown memory
;               1      the null pointer
;               2...   the kernel's parameters, the module's variables, the tensors in structs, and last all
;                      allocations in the order of their addresses
;   sites     one record for each place in the source, after the last row
;
; Every pointer has an object, <row, shift>. The object starts at the row's start plus the shift. Only the device
; knows the address of a variable, so there the start is 0 and the shift is that address.

%interpose.row = type { i64, i64 }
%interpose.table = type { [1024 x i8], [1024 x i8], i64, i64, i64, [0 x %interpose.row] }
; Counts of bad, dropped and unknown accesses. Then the first bad one: row, offset, size, block and thread.
%interpose.site = type { i64, i64, i64, i64, i64, i64, [3 x i32], [3 x i32] }

; The row of the last allocation that starts at or before an address. Without one it is row 0, which is empty.
define internal i64 @interpose.allocation_before(ptr addrspace(1) %log, i64 %address) alwaysinline nounwind $target {
start:
  %first.at = getelementptr %interpose.table, ptr addrspace(1) %log, i64 0, i32 3
  %first = load i64, ptr addrspace(1) %first.at, align 8
  %rows.at = getelementptr %interpose.table, ptr addrspace(1) %log, i64 0, i32 4
  %rows = load i64, ptr addrspace(1) %rows.at, align 8
  br label %search

search:
  %low = phi i64 [ %first, %start ], [ %next.low, %halve ]
  %high = phi i64 [ %rows, %start ], [ %next.high, %halve ]
  %is_open = icmp ult i64 %low, %high
  br i1 %is_open, label %halve, label %done

halve:
  %sum = add i64 %low, %high
  %middle = lshr i64 %sum, 1
  %above = add i64 %middle, 1
  %begin.at = getelementptr %interpose.table, ptr addrspace(1) %log, i64 0, i32 5, i64 %middle, i32 0
  %begin = load i64, ptr addrspace(1) %begin.at, align 8
  %is_before = icmp ule i64 %begin, %address
  %next.low = select i1 %is_before, i64 %above, i64 %low
  %next.high = select i1 %is_before, i64 %high, i64 %middle
  br label %search

done:
  %found = icmp ugt i64 %low, %first
  %last = sub i64 %low, 1
  %row = select i1 %found, i64 %last, i64 0
  ret i64 %row
}

; The object of a pointer that was read from memory or made from an integer: the tensor that starts there, or else the
; allocation that it points into.
define internal <2 x i64> @interpose.find(ptr addrspace(1) %log, i64 %pointer) noinline norecurse nounwind $target {
start:
  %first.at = getelementptr %interpose.table, ptr addrspace(1) %log, i64 0, i32 2
  %first = load i64, ptr addrspace(1) %first.at, align 8
  %end.at = getelementptr %interpose.table, ptr addrspace(1) %log, i64 0, i32 3
  %end = load i64, ptr addrspace(1) %end.at, align 8
  %is_null = icmp eq i64 %pointer, 0
  br i1 %is_null, label %done, label %next_tensor

next_tensor:
  %tensor = phi i64 [ %first, %start ], [ %following, %compare ]
  %is_left = icmp ult i64 %tensor, %end
  br i1 %is_left, label %compare, label %allocations

compare:
  %following = add i64 %tensor, 1
  %tensor.at = getelementptr %interpose.table, ptr addrspace(1) %log, i64 0, i32 5, i64 %tensor, i32 0
  %tensor.begin = load i64, ptr addrspace(1) %tensor.at, align 8
  %is_same = icmp eq i64 %tensor.begin, %pointer
  br i1 %is_same, label %done, label %next_tensor

allocations:
  %near = call i64 @interpose.allocation_before(ptr addrspace(1) %log, i64 %pointer)
  %begin.at = getelementptr %interpose.table, ptr addrspace(1) %log, i64 0, i32 5, i64 %near, i32 0
  %begin = load i64, ptr addrspace(1) %begin.at, align 8
  %size.at = getelementptr %interpose.table, ptr addrspace(1) %log, i64 0, i32 5, i64 %near, i32 1
  %size = load i64, ptr addrspace(1) %size.at, align 8
  %offset = sub i64 %pointer, %begin
  %is_inside = icmp ult i64 %offset, %size
  %allocation = select i1 %is_inside, i64 %near, i64 0
  br label %done

done:
  %row = phi i64 [ 1, %start ], [ %tensor, %compare ], [ %allocation, %allocations ]
  %object = insertelement <2 x i64> zeroinitializer, i64 %row, i32 0
  ret <2 x i64> %object
}

; Whether an access starts in an allocation and stays within that allocation's pages, so that it cannot fault.
define internal i1 @interpose.is_allocated(ptr addrspace(1) %log, i64 %address, i64 %bytes) alwaysinline nounwind $target {
start:
  %row = call i64 @interpose.allocation_before(ptr addrspace(1) %log, i64 %address)
  %begin.at = getelementptr %interpose.table, ptr addrspace(1) %log, i64 0, i32 5, i64 %row, i32 0
  %begin = load i64, ptr addrspace(1) %begin.at, align 8
  %size.at = getelementptr %interpose.table, ptr addrspace(1) %log, i64 0, i32 5, i64 %row, i32 1
  %size = load i64, ptr addrspace(1) %size.at, align 8
  %end = add i64 %begin, %size
  %starts_inside = icmp ult i64 %address, %end
  %past_page = add i64 %end, 4095
  %page_end = and i64 %past_page, -4096
  %room = sub i64 %page_end, %address
  %fits = icmp ule i64 %bytes, %room
  %result = and i1 %starts_inside, %fits
  ret i1 %result
}

; Records an access that is outside its pointer's object, and says whether to drop it. A lane that is off has 0 bytes.
define internal i1 @interpose.check(ptr addrspace(1) %log, i32 %number, <2 x i64> %object, i64 %address, i64 %bytes) noinline norecurse nounwind $target {
start:
  %is_off = icmp eq i64 %bytes, 0
  br i1 %is_off, label %carry_out, label %compare

compare:
  %row = extractelement <2 x i64> %object, i32 0
  %shift = extractelement <2 x i64> %object, i32 1
  %begin.at = getelementptr %interpose.table, ptr addrspace(1) %log, i64 0, i32 5, i64 %row, i32 0
  %begin = load i64, ptr addrspace(1) %begin.at, align 8
  %size.at = getelementptr %interpose.table, ptr addrspace(1) %log, i64 0, i32 5, i64 %row, i32 1
  %size = load i64, ptr addrspace(1) %size.at, align 8
  %shifted = add i64 %begin, %shift
  %offset = sub i64 %address, %shifted
  %starts_inside = icmp ult i64 %offset, %size
  %room = sub i64 %size, %offset
  %fits = icmp ule i64 %bytes, %room
  %is_good = and i1 %starts_inside, %fits
  br i1 %is_good, label %carry_out, label %outside

outside:
  %rows.at = getelementptr %interpose.table, ptr addrspace(1) %log, i64 0, i32 4
  %rows = load i64, ptr addrspace(1) %rows.at, align 8
  %sites = getelementptr %interpose.table, ptr addrspace(1) %log, i64 0, i32 5, i64 %rows
  %site = getelementptr %interpose.site, ptr addrspace(1) %sites, i32 %number
  %is_allocated = call i1 @interpose.is_allocated(ptr addrspace(1) %log, i64 %address, i64 %bytes)
  ; The host gives a parameter that it knows nothing of the start -1. And null plus an address is that address.
  %has_no_row = icmp eq i64 %row, 0
  %has_no_start = icmp eq i64 %begin, -1
  %has_no_object = or i1 %has_no_row, %has_no_start
  %is_null = icmp eq i64 %shifted, 0
  %is_far = icmp sge i64 %address, 4294967296
  %is_address = and i1 %is_null, %is_far
  %is_unknown = or i1 %has_no_object, %is_address
  br i1 %is_unknown, label %unknown, label %bad

; It may be the device's heap, or memory that came by a call that we do not see. To drop it could change a result.
unknown:
  br i1 %is_allocated, label %carry_out, label %count_unknown

count_unknown:
  %unknown.at = getelementptr %interpose.site, ptr addrspace(1) %site, i64 0, i32 2
  %unknown.old = atomicrmw add ptr addrspace(1) %unknown.at, i64 1 syncscope("agent") monotonic, align 8
  br label %carry_out

bad:
  %drop = xor i1 %is_allocated, true
  %dropped = zext i1 %drop to i64
  %dropped.at = getelementptr %interpose.site, ptr addrspace(1) %site, i64 0, i32 1
  %dropped.old = atomicrmw add ptr addrspace(1) %dropped.at, i64 %dropped syncscope("agent") monotonic, align 8
  %earlier = atomicrmw add ptr addrspace(1) %site, i64 1 syncscope("agent") monotonic, align 8
  %is_first = icmp eq i64 %earlier, 0
  br i1 %is_first, label %describe, label %answer

describe:
  %row.to = getelementptr %interpose.site, ptr addrspace(1) %site, i64 0, i32 3
  store i64 %row, ptr addrspace(1) %row.to, align 8
  %offset.to = getelementptr %interpose.site, ptr addrspace(1) %site, i64 0, i32 4
  store i64 %offset, ptr addrspace(1) %offset.to, align 8
  %bytes.to = getelementptr %interpose.site, ptr addrspace(1) %site, i64 0, i32 5
  store i64 %bytes, ptr addrspace(1) %bytes.to, align 8
  %block.x = call i32 @llvm.amdgcn.workgroup.id.x()
  %block.x.to = getelementptr %interpose.site, ptr addrspace(1) %site, i64 0, i32 6, i64 0
  store i32 %block.x, ptr addrspace(1) %block.x.to, align 4
  %block.y = call i32 @llvm.amdgcn.workgroup.id.y()
  %block.y.to = getelementptr %interpose.site, ptr addrspace(1) %site, i64 0, i32 6, i64 1
  store i32 %block.y, ptr addrspace(1) %block.y.to, align 4
  %block.z = call i32 @llvm.amdgcn.workgroup.id.z()
  %block.z.to = getelementptr %interpose.site, ptr addrspace(1) %site, i64 0, i32 6, i64 2
  store i32 %block.z, ptr addrspace(1) %block.z.to, align 4
  %thread.x = call i32 @llvm.amdgcn.workitem.id.x()
  %thread.x.to = getelementptr %interpose.site, ptr addrspace(1) %site, i64 0, i32 7, i64 0
  store i32 %thread.x, ptr addrspace(1) %thread.x.to, align 4
  %thread.y = call i32 @llvm.amdgcn.workitem.id.y()
  %thread.y.to = getelementptr %interpose.site, ptr addrspace(1) %site, i64 0, i32 7, i64 1
  store i32 %thread.y, ptr addrspace(1) %thread.y.to, align 4
  %thread.z = call i32 @llvm.amdgcn.workitem.id.z()
  %thread.z.to = getelementptr %interpose.site, ptr addrspace(1) %site, i64 0, i32 7, i64 2
  store i32 %thread.z, ptr addrspace(1) %thread.z.to, align 4
  br label %answer

answer:
  ret i1 %drop

carry_out:
  ret i1 false
}
