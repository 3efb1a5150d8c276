"""What lies at an address of a JVM's code, by its own memory. It notices nothing of this."""

from contextlib import suppress

from fleetprof.agent.jit.vm_structs import Memory, VmStructs
from fleetprof.agent.unwind.elf import UNREADABLE

UNKNOWN_LAYOUT = (KeyError, *UNREADABLE)
_METHODS = ("nmethod", "native nmethod")
_FREE_SEGMENT, _MOST_HOPS, _MOST_HEAPS, _LONGEST_SYMBOL = 0xFF, 4096, 16, 400


class Blob:
    """A compiled method, or a stub."""

    __slots__ = ("end", "mark", "name", "start")

    def __init__(self, start: int, end: int, name: str, mark: tuple[int, ...]) -> None:
        self.start, self.end, self.name = start, end, name
        self.mark = mark  # it tells this from whatever takes its place


class CodeCache:
    def __init__(self, pid: int) -> None:
        """Raises what `UNKNOWN_LAYOUT` lists; PermissionError if its memory is shut to us."""
        self._memory = Memory(pid)
        try:
            self._learn(VmStructs(pid, self._memory))
        except UNKNOWN_LAYOUT:
            self.close()
            raise

    def _learn(self, vm: VmStructs) -> None:
        number, offset = self._memory.number, vm.offset
        if "CodeCache::_heaps" in vm.addresses:
            array = number(vm.addresses["CodeCache::_heaps"])
            count = number(
                array + offset("GrowableArrayBase::_len", "GenericGrowableArray::_len"), 4
            )
            first = number(array + offset("GrowableArray<int>::_data"))
            heaps = [number(first + 8 * n) for n in range(min(count, _MOST_HEAPS))]
        else:  # Java 8
            heaps = [number(vm.addresses["CodeCache::_heap"])]
        low, high = offset("VirtualSpace::_low_boundary"), offset("VirtualSpace::_high_boundary")
        code, segments = offset("CodeHeap::_memory"), offset("CodeHeap::_segmap")
        self._heaps = [
            (
                number(heap + code + low),
                number(heap + code + high),
                number(heap + segments + low),
                number(heap + offset("CodeHeap::_log2_segment_size"), 4) % 32,
            )
            for heap in heaps
        ]
        header = vm.sizes["HeapBlock"]  # before each blob
        self._is_used = offset("HeapBlock::_header") + offset("HeapBlock::Header::_used")
        self._header, self._kind = header, header + offset("CodeBlob::_name")
        self._size = header + offset("CodeBlob::_size")
        self._method = header + offset("nmethod::_method", "CompiledMethod::_method")
        self._constant, self._pool = (
            offset("Method::_constMethod"),
            offset("ConstMethod::_constants"),
        )
        self._name_index, self._entries = (
            offset("ConstMethod::_name_index"),
            vm.sizes["ConstantPool"],
        )
        self._holder, self._class_name = (
            offset("ConstantPool::_pool_holder"),
            offset("Klass::_name"),
        )
        self._length, self._body = offset("Symbol::_length"), offset("Symbol::_body")

    def blob_at(self, address: int) -> Blob | None:
        with suppress(*UNREADABLE):
            start = self._block_at(address)
            mark = self._mark(start) if start else ()
            if mark and address < start + self._header + mark[1]:
                name = self._method_name(mark[2]) if mark[2:] else self._memory.text(mark[0])
                blob = Blob(start, start + self._header + mark[1], " ".join(name.split()), mark)
                return blob if blob.name and self.still_has(blob) else None
        return None

    def still_has(self, blob: Blob) -> bool:
        with suppress(*UNREADABLE):
            # A block that was freed may keep its old header, in the middle of another.
            return self._mark(blob.start) == blob.mark and self._block_at(blob.start) == blob.start
        return False

    def close(self) -> None:
        self._memory.close()

    def _block_at(self, address: int) -> int:
        """A heap has a byte for each segment, which says how far to step back towards its start."""
        for low, high, segments, shift in self._heaps:
            index = (address - low) >> shift
            for _ in range(_MOST_HOPS if low <= address < high else 0):
                hop = self._memory.number(segments + index, 1)
                if not hop:
                    return low + (index << shift)
                if hop == _FREE_SEGMENT or hop > index:
                    break
                index -= hop
        return 0

    def _mark(self, start: int) -> tuple[int, ...]:
        """Its kind and size, and its method if it is one. Empty if the block is free."""
        number = self._memory.number
        if not number(start + self._is_used, 1):
            return ()
        kind, size = number(start + self._kind), number(start + self._size, 4)
        is_method = self._memory.text(kind) in _METHODS
        return (kind, size, number(start + self._method)) if is_method else (kind, size)

    def _method_name(self, method: int) -> str:
        number = self._memory.number
        constant = number(method + self._constant)
        pool, index = number(constant + self._pool), number(constant + self._name_index, 2)
        holder = self._symbol(number(number(pool + self._holder) + self._class_name))
        name = self._symbol(number(pool + self._entries + 8 * index))
        return f"{holder.replace('/', '.')}.{name}()"

    def _symbol(self, address: int) -> str:
        length = min(self._memory.number(address + self._length, 2), _LONGEST_SYMBOL)
        return self._memory.read(address + self._body, length).decode("utf-8", "replace")
