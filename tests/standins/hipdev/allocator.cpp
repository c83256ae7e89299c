// A caching allocator with the sizes and the rules of PyTorch's: blocks are cut from segments that stay allocated.
#include "hipdev.h"

#include <map>
#include <mutex>
#include <set>

namespace hipdev {
namespace {

using c10::CachingDeviceAllocator::AllocatorTraceTracker;
using c10::CachingDeviceAllocator::DeviceStats;
using c10::CachingDeviceAllocator::TraceEntry;

constexpr size_t MIB = 1 << 20, BLOCK_MULTIPLE = 512, LARGEST_SMALL_BLOCK = MIB;

size_t round_up(size_t size, size_t multiple) {
    return (size + multiple - 1) / multiple * multiple;
}

size_t segment_size_for(size_t size) {
    if (size <= LARGEST_SMALL_BLOCK)
        return 2 * MIB;
    return size < 10 * MIB ? 20 * MIB : round_up(size, 2 * MIB);
}

struct Segment {
    char *start;
    size_t size;
    hipStream_t stream; // only this stream gets its blocks
    bool for_small_blocks;
};

struct Block {
    Segment segment;
    size_t size;
    size_t requested = 0;                // 0 while the block is free
    std::set<hipStream_t> other_streams; // from record_stream
    std::vector<hipEvent_t> last_uses;   // on those streams, once the tensor is gone
};

class CachingAllocator final : public c10::DeviceAllocator {
    using Blocks = std::map<char *, Block>;

    std::recursive_mutex mutex;
    Blocks blocks;
    DeviceStats stats;
    std::vector<AllocatorTraceTracker> trackers;

    void trace(TraceEntry::Action action, char *address, size_t size, hipStream_t stream) {
        for (const auto &tracker : trackers)
            tracker({action, 0, reinterpret_cast<size_t>(address), size, stream, {0, 0}, c10::getApproximateTime()});
    }

    void report_to_profiler(char *address, int64_t change) {
        c10::reportMemoryUsageToProfiler(address, change, stats.allocated_bytes[0].current,
                                         stats.reserved_bytes[0].current, DEVICE);
    }

    Blocks::iterator best_fit(size_t size, hipStream_t stream) {
        auto best = blocks.end();
        for (auto each = blocks.begin(); each != blocks.end(); ++each) {
            const Block &block = each->second;
            bool suits = !block.requested && block.size >= size && block.segment.stream == stream &&
                         block.segment.for_small_blocks == (size <= LARGEST_SMALL_BLOCK);
            if (suits && (best == blocks.end() || block.size < best->second.size))
                best = each;
        }
        return best;
    }

    Blocks::iterator add_segment(size_t block_size, hipStream_t stream) {
        Segment segment = {nullptr, segment_size_for(block_size), stream, block_size <= LARGEST_SMALL_BLOCK};
        check(hipMalloc(&segment.start, segment.size));
        stats.reserved_bytes[0].increase(segment.size);
        trace(TraceEntry::SEGMENT_ALLOC, segment.start, segment.size, stream);
        return blocks.emplace(segment.start, Block{segment, segment.size}).first;
    }

    void merge_with_next(Blocks::iterator first) {
        auto second = std::next(first);
        if (second == blocks.end() || first->second.requested || second->second.requested ||
            first->second.segment.start != second->second.segment.start)
            return;
        first->second.size += second->second.size;
        blocks.erase(second);
    }

    void complete_free(char *address) {
        auto found = blocks.find(address);
        Block &block = found->second;
        trace(TraceEntry::FREE_COMPLETED, address, block.requested, block.segment.stream);
        block.requested = 0;
        merge_with_next(found);
        if (found != blocks.begin())
            merge_with_next(std::prev(found));
    }

    void collect_finished(bool wait) {
        auto destroy_if_done = [wait](hipEvent_t event) {
            if ((wait ? hipEventSynchronize(event) : hipEventQuery(event)) == hipSuccess)
                return hipEventDestroy(event) == hipSuccess;
            (void)hipGetLastError(); // clears "not ready"
            return false;
        };
        std::vector<char *> finished;
        for (auto &[address, block] : blocks)
            if (std::erase_if(block.last_uses, destroy_if_done) && block.last_uses.empty())
                finished.push_back(address);
        for (char *address : finished)
            complete_free(address);
    }

    void free(char *address) {
        std::lock_guard lock(mutex);
        Block &block = blocks.at(address);
        int64_t size = block.size;
        stats.allocated_bytes[0].decrease(size);
        trace(TraceEntry::FREE_REQUESTED, address, block.requested, block.segment.stream);
        for (hipStream_t stream : std::exchange(block.other_streams, {})) {
            check(hipEventCreateWithFlags(&block.last_uses.emplace_back(), hipEventDisableTiming));
            check(hipEventRecord(block.last_uses.back(), stream));
        }
        if (block.last_uses.empty())
            complete_free(address);
        report_to_profiler(address, -size);
    }

  public:
    // It is never destroyed, because tensors can outlive static objects.
    static CachingAllocator &instance() {
        static auto *only = new CachingAllocator;
        return *only;
    }

    c10::DataPtr allocate(size_t requested) override {
        if (!requested)
            return {nullptr, nullptr, raw_deleter(), DEVICE};
        std::lock_guard lock(mutex);
        collect_finished(false);
        size_t size = round_up(requested, BLOCK_MULTIPLE);
        auto found = best_fit(size, current_stream());
        auto &[address, block] = *(found != blocks.end() ? found : add_segment(size, current_stream()));
        if (size_t rest = block.size - size; rest > (block.segment.for_small_blocks ? 0 : LARGEST_SMALL_BLOCK)) {
            blocks.emplace(address + size, Block{block.segment, rest});
            block.size = size;
        }
        block.requested = requested;
        stats.allocated_bytes[0].increase(block.size);
        trace(TraceEntry::ALLOC, address, requested, block.segment.stream);
        report_to_profiler(address, block.size);
        return {address, address, raw_deleter(), DEVICE};
    }

    c10::DeleterFnPtr raw_deleter() const override {
        return [](void *address) {
            if (address)
                instance().free(static_cast<char *>(address));
        };
    }

    void copy_data(void *to, const void *from, size_t size) const override {
        check(hipMemcpy(to, from, size, hipMemcpyDeviceToDevice));
    }

    void emptyCache(c10::MempoolId_t) override {
        std::lock_guard lock(mutex);
        collect_finished(true);
        std::erase_if(blocks, [this](const auto &entry) {
            const auto &[address, block] = entry;
            if (block.requested || block.size != block.segment.size)
                return false;
            trace(TraceEntry::SEGMENT_FREE, address, block.size, block.segment.stream);
            check(hipFree(address));
            stats.reserved_bytes[0].decrease(block.size);
            return true;
        });
    }

    void recordStream(const c10::DataPtr &data, c10::Stream stream) override {
        std::lock_guard lock(mutex);
        auto found = blocks.find(static_cast<char *>(data.get()));
        if (found != blocks.end() && found->second.segment.stream != handle_of(stream))
            found->second.other_streams.insert(handle_of(stream));
    }

    bool initialized() override {
        return true;
    }

    // Only the totals of allocated and of reserved bytes are counted.
    DeviceStats getDeviceStats(c10::DeviceIndex) override {
        std::lock_guard lock(mutex);
        return stats;
    }

    void resetAccumulatedStats(c10::DeviceIndex) override {
        std::lock_guard lock(mutex);
        stats.allocated_bytes[0].reset_accumulated();
        stats.reserved_bytes[0].reset_accumulated();
    }

    void resetPeakStats(c10::DeviceIndex) override {
        std::lock_guard lock(mutex);
        stats.allocated_bytes[0].reset_peak();
        stats.reserved_bytes[0].reset_peak();
    }

    void attach(AllocatorTraceTracker tracker) {
        std::lock_guard lock(mutex);
        trackers.push_back(std::move(tracker));
    }
};

} // namespace

c10::DeviceAllocator *allocator() {
    return &CachingAllocator::instance();
}

void attachAllocatorTraceTracker(AllocatorTraceTracker tracker) {
    CachingAllocator::instance().attach(std::move(tracker));
}

} // namespace hipdev
