"""The pages that CANN gives an allocation. It shares memory with another process only from the start of a page."""

_NORMAL, _HUGE, _GIANT = 4096, 2 << 20, 1 << 30
_LARGEST_WITHOUT_HUGE_PAGES = 1 << 20
# By the low byte of aclrtMemMallocPolicy. Other policies choose by size.
_BY_POLICY = {1: _HUGE, 4: _HUGE, 2: _NORMAL, 5: _NORMAL, 6: _GIANT, 7: _GIANT}
# The older calls take RT_MEMORY_POLICY_* flags instead.
_CALLS_WITH_FLAGS = ("rtMalloc", "rtMallocCached")
_BY_FLAG = {0x800: _HUGE, 0x4000: _HUGE, 0x1000: _NORMAL, 0x8000: _NORMAL, 0x10000: _GIANT, 0x20000: _GIANT}


def page_size(call: str, policy: int, size: int) -> int:
    by_size = _HUGE if size > _LARGEST_WITHOUT_HUGE_PAGES else _NORMAL
    if call in _CALLS_WITH_FLAGS:
        return next((page for flag, page in _BY_FLAG.items() if policy & flag), by_size)
    return _BY_POLICY.get(policy & 0xFF, by_size)
