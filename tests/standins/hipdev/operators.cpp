// The device's operators. Common ones launch kernels, and PyTorch's fallback runs the others on the CPU.
// They take their arguments boxed, which compiles much faster than a typed function for each.
#define AT_PER_OPERATOR_HEADERS
#include "hipdev.h"
#include "kernels.h"

#include <ATen/EmptyTensor.h>
#include <ATen/ExpandUtils.h>
#include <ATen/WrapDimUtilsMulti.h>
#include <ATen/native/CPUFallback.h>
#include <ATen/native/TypeProperties.h>

namespace hipdev {
namespace {

using at::Tensor;
using c10::IValue;
using Arguments = c10::ArrayRef<IValue>;

const c10::DispatchKeySet KEYS(c10::DispatchKey::PrivateUse1);

// As on a GPU, an operator's result is allocated without a call of aten::empty.
Tensor allocate(at::IntArrayRef sizes, at::ScalarType type) {
    return at::detail::empty_generic(sizes, allocator(), KEYS, type, std::nullopt);
}

bool is_number(const Tensor &tensor) {
    return tensor.is_cpu() && tensor.dim() == 0 && !tensor.is_complex();
}

bool is_float(const Tensor &tensor) {
    at::ScalarType type = tensor.scalar_type();
    return tensor.device() == DEVICE && tensor.dim() <= MAX_RANK &&
           (type == at::kFloat || type == at::kHalf || type == at::kBFloat16);
}

Shape shape_of(at::IntArrayRef sizes) {
    TORCH_CHECK(sizes.size() <= MAX_RANK, "hipdev's kernels take at most ", MAX_RANK, " dimensions");
    Shape shape = {int(sizes.size())};
    std::copy(sizes.begin(), sizes.end(), shape.sizes);
    return shape;
}

// The tensor, broadcast to these sizes.
Operand operand_of(const Tensor &tensor, at::IntArrayRef sizes) {
    if (is_number(tensor))
        return {.number = tensor.item().toFloat()};
    at::ScalarType type = tensor.scalar_type();
    Operand operand = {static_cast<char *>(tensor.data_ptr())};
    operand.type = type == at::kHalf ? Type::HALF : type == at::kBFloat16 ? Type::BFLOAT : Type::FLOAT;
    auto strides = at::inferExpandGeometry_dimvector(tensor.sizes(), tensor.strides(), sizes).strides;
    for (size_t axis = 0; axis < strides.size() && axis < MAX_RANK; axis++)
        operand.strides[axis] = strides[axis] * tensor.itemsize();
    return operand;
}

void copy_bytes(const Tensor &to, const Tensor &from, hipMemcpyKind kind) {
    if (kind == hipMemcpyDeviceToDevice)
        check(hipMemcpyAsync(to.data_ptr(), from.data_ptr(), to.nbytes(), kind, current_stream()));
    else
        check(hipMemcpyWithStream(to.data_ptr(), from.data_ptr(), to.nbytes(), kind, current_stream()));
}

Tensor copy_into(const Tensor &to, const Tensor &from) {
    TORCH_CHECK(to.is_conj() == from.is_conj() && to.is_neg() == from.is_neg(), "hipdev cannot resolve conj or neg");
    at::IntArrayRef sizes = to.sizes();
    bool same_type = to.dtype() == from.dtype();
    if (!to.numel())
        return to;
    if (to.is_cpu()) {
        Tensor dense = from.contiguous(), host = at::detail::empty_cpu(from.sizes(), from.scalar_type());
        copy_bytes(host, dense, hipMemcpyDeviceToHost);
        return to.copy_(host);
    }
    if (from.is_cpu()) {
        Tensor dense = to.is_contiguous() ? to : allocate(sizes, to.scalar_type());
        copy_bytes(dense, Tensor(at::detail::empty_cpu(sizes, to.scalar_type())).copy_(from), hipMemcpyHostToDevice);
        return dense.is_same(to) ? to : copy_into(to, dense);
    }
    Operand out = operand_of(to, sizes), in = operand_of(from, sizes);
    if (same_type && sizes == from.sizes() && to.is_contiguous() && from.is_contiguous())
        copy_bytes(to, from, hipMemcpyDeviceToDevice);
    else if (same_type)
        launch_copy(current_stream(), shape_of(sizes), out, in, to.itemsize());
    else if (is_float(to) && is_float(from))
        launch_map(current_stream(), Function::CAST, shape_of(sizes), out, in, {}, 0);
    else
        copy_into(to, from.cpu());
    return to;
}

// An operator gives its result, or nothing if its kernel cannot take these arguments.
using Operator = std::function<std::optional<IValue>(Arguments)>;

IValue empty(Arguments arguments) {
    auto type = arguments[1].toOptional<at::ScalarType>();
    return Tensor(at::detail::empty_generic(arguments[0].toDimVector(), allocator(), KEYS, c10::dtype_or_default(type),
                                            arguments[5].toOptional<at::MemoryFormat>()));
}

IValue empty_strided(Arguments arguments) {
    auto type = arguments[2].toOptional<at::ScalarType>();
    return Tensor(at::detail::empty_strided_generic(arguments[0].toDimVector(), arguments[1].toDimVector(), allocator(),
                                                    KEYS, c10::dtype_or_default(type)));
}

IValue resize(Arguments arguments) {
    const Tensor &self = arguments[0].toTensor();
    const c10::Storage &storage = self.storage();
    at::DimVector sizes = arguments[1].toDimVector();
    if (self.sizes() != sizes)
        self.unsafeGetTensorImpl()->set_sizes_contiguous(sizes);
    if (auto format = arguments[2].toOptional<at::MemoryFormat>())
        self.unsafeGetTensorImpl()->empty_tensor_restride(*format);
    size_t size = at::detail::computeStorageNbytes(sizes, self.strides(), self.itemsize(), self.storage_offset());
    if (size > storage.nbytes()) {
        c10::DataPtr larger = allocator()->allocate(size);
        if (storage.nbytes())
            check(hipMemcpyAsync(larger.get(), storage.data(), storage.nbytes(), hipMemcpyDeviceToDevice,
                                 current_stream()));
        storage.set_data_ptr_noswap(std::move(larger));
        storage.set_nbytes(size);
    }
    return self;
}

IValue copy_from(Arguments arguments) {
    return copy_into(arguments[1].toTensor(), arguments[0].toTensor());
}

IValue copy_from_and_resize(Arguments arguments) {
    const Tensor &from = arguments[0].toTensor();
    return copy_into(arguments[1].toTensor().resize_(from.sizes()), from);
}

IValue record_stream(Arguments arguments) {
    allocator()->recordStream(arguments[0].toTensor().storage().data_ptr(), arguments[1].toStream());
    return {};
}

IValue fill(Arguments arguments) {
    const Tensor &self = arguments[0].toTensor();
    Tensor number = at::detail::empty_cpu({}, self.scalar_type());
    Element value = {};
    if (arguments.size() > 1)
        memcpy(value.bytes, number.fill_(arguments[1].toScalar()).data_ptr(), self.itemsize());
    launch_fill(current_stream(), shape_of(self.sizes()), operand_of(self, self.sizes()), value, self.itemsize());
    return self;
}

// For operators that take one or two tensors, and then perhaps a number.
Operator elementwise(Function function, bool in_place) {
    return [=](Arguments arguments) -> std::optional<IValue> {
        bool binary = arguments.size() > 1;
        const Tensor &a = arguments[0].toTensor(), &b = arguments[binary].toTensor();
        if (!is_float(a) || !(is_float(b) || is_number(b)))
            return std::nullopt;
        at::DimVector sizes = at::infer_size_dimvector(a.sizes(), b.sizes());
        Tensor out = in_place ? a : allocate(sizes, at::native::result_type(at::TensorList{a, b}));
        if (out.sizes() != sizes || !is_float(out))
            return std::nullopt;
        launch_map(current_stream(), function, shape_of(sizes), operand_of(out, sizes), operand_of(a, sizes),
                   binary ? operand_of(b, sizes) : Operand{},
                   arguments.size() > 2 ? arguments[2].toScalar().toFloat() : 0);
        return out;
    };
}

std::optional<IValue> sum(Arguments arguments) {
    const Tensor &self = arguments[0].toTensor();
    auto type = arguments[3].toOptional<at::ScalarType>();
    if (!is_float(self) || (type && type != self.scalar_type()))
        return std::nullopt;
    at::DimVector axes = arguments[1].isNone() ? at::DimVector() : arguments[1].toDimVector();
    auto is_summed =
        at::dim_list_to_bitset(axes.empty() ? at::OptionalIntArrayRef() : at::IntArrayRef(axes), self.dim());
    Operand in = operand_of(self, self.sizes()), terms = {};
    at::DimVector kept, summed;
    for (int axis = 0; axis < self.dim(); axis++) {
        int stride = in.strides[axis];
        if (is_summed[axis]) {
            terms.strides[summed.size()] = stride;
            summed.push_back(self.size(axis));
        }
        if (!is_summed[axis] || arguments[2].toBool()) {
            in.strides[kept.size()] = stride;
            kept.push_back(is_summed[axis] ? 1 : self.size(axis));
        }
    }
    Tensor out = allocate(kept, self.scalar_type());
    launch_sum(current_stream(), shape_of(kept), operand_of(out, kept), in, shape_of(summed), terms);
    return out;
}

// For mm and bmm, with (a, b), and for addmm, with (c, a, b, beta, alpha).
Operator matmul(int rank) {
    return [=](Arguments arguments) -> std::optional<IValue> {
        bool adds = arguments.size() > 2;
        const Tensor &a = arguments[adds].toTensor(), &b = arguments[adds + 1].toTensor(), &c = arguments[0].toTensor();
        if (!is_float(a) || !is_float(b) || !is_float(c) || a.dtype() != b.dtype() || a.dim() != rank ||
            b.dim() != rank || a.size(-1) != b.size(-2))
            return std::nullopt;
        int64_t batch = rank == 3 ? a.size(0) : 1, rows = a.size(-2), depth = a.size(-1), columns = b.size(-1);
        at::DimVector sizes = {batch, rows, columns};
        Tensor out = allocate(at::IntArrayRef(sizes).slice(3 - rank), a.scalar_type());
        launch_matmul(current_stream(), shape_of(sizes), depth, operand_of(out, sizes),
                      operand_of(a, {batch, rows, depth}), operand_of(b, {batch, depth, columns}),
                      adds ? operand_of(c, sizes) : Operand{}, adds ? arguments[4].toScalar().toFloat() : 1,
                      adds ? arguments[3].toScalar().toFloat() : 0);
        return out;
    };
}

struct Dispatch final : c10::OperatorKernel {
    Operator run;

    explicit Dispatch(Operator run) : run(std::move(run)) {}

    void operator()(const c10::OperatorHandle &handle, c10::DispatchKeySet, torch::jit::Stack *stack) {
        size_t count = handle.schema().arguments().size();
        std::optional<IValue> result = run(torch::jit::last(*stack, count));
        if (!result)
            return at::native::cpu_fallback(handle, stack);
        torch::jit::drop(*stack, count);
        if (!result->isNone())
            stack->push_back(std::move(*result));
    }
};

void run_on_cpu(const c10::OperatorHandle &handle, torch::jit::Stack *stack) {
    at::native::cpu_fallback(handle, stack, true);
}

// The CPU's code for these touches no data.
void change_view(const c10::OperatorHandle &handle, torch::jit::Stack *stack) {
    handle.redispatchBoxed(c10::DispatchKeySet(c10::DispatchKey::CPU), stack);
}

TORCH_LIBRARY_IMPL(aten, PrivateUse1, library) {
    auto add = [&](const std::string &name, Operator run) {
        library.impl(name.c_str(), torch::CppFunction::makeFromBoxedFunctor(std::make_unique<Dispatch>(run)));
    };
    add("empty.memory_format", empty);
    add("empty_strided", empty_strided);
    add("resize_", resize);
    add("_copy_from", copy_from);
    add("_copy_from_and_resize", copy_from_and_resize);
    add("record_stream", record_stream);
    add("fill_.Scalar", fill);
    add("zero_", fill);
    add("sum.dim_IntList", sum);
    add("mm", matmul(2));
    add("addmm", matmul(2));
    add("bmm", matmul(3));
    add("threshold_backward", elementwise(Function::THRESHOLD_BACKWARD, false));

    auto add_both_forms = [&](const std::string &name, const char *overload, Function function) {
        add(name + overload, elementwise(function, false));
        add(name + "_" + overload, elementwise(function, true));
    };
    add_both_forms("add", ".Tensor", Function::ADD);
    add_both_forms("sub", ".Tensor", Function::SUB);
    add_both_forms("mul", ".Tensor", Function::MUL);
    add_both_forms("div", ".Tensor", Function::DIV);
    add_both_forms("neg", "", Function::NEG);
    add_both_forms("exp", "", Function::EXP);
    add_both_forms("log", "", Function::LOG);
    add_both_forms("sqrt", "", Function::SQRT);
    add_both_forms("tanh", "", Function::TANH);
    add_both_forms("sigmoid", "", Function::SIGMOID);
    add_both_forms("relu", "", Function::RELU);

    for (const char *name : {"as_strided", "view", "_reshape_alias", "unfold", "view_as_real", "view_as_complex",
                             "is_set_to", "set_.source_Tensor", "set_.source_Storage_storage_offset"})
        library.impl(name, torch::CppFunction::makeFromBoxedFunction<change_view>());
}

TORCH_LIBRARY_IMPL(_, PrivateUse1, library) {
    library.fallback(torch::CppFunction::makeFromBoxedFunction<run_on_cpu>());
}

} // namespace
} // namespace hipdev
