"""Shared memory in which each training process publishes its state to the parent that monitors it."""

import contextlib
import ctypes
import functools
import time
from multiprocessing.shared_memory import SharedMemory
from weakref import WeakValueDictionary

_MAX_FAULT_BYTES = 600


class SlotState(ctypes.Structure):
    """One slot's state. Times are `time.monotonic()` values, which all processes of a machine share."""

    _fields_ = (
        # Written by the training process.
        ("pid", ctypes.c_int64),  # 0 if the slot is vacant
        ("token", ctypes.c_char * 16),  # of the lease that it holds or is claiming
        ("checkpoint_time", ctypes.c_double),  # of its last progress; 0 unless it is training
        ("heartbeat_time", ctypes.c_double),  # shows that it is scheduled, also while it is not training
        ("variant_id", ctypes.c_int64),  # of the current run; 0 if there is none
        ("seed", ctypes.c_int64),
        ("is_verified", ctypes.c_bool),  # it has trained another run of that variant
        ("fault", ctypes.c_char * _MAX_FAULT_BYTES),
        ("fault_expiry_time", ctypes.c_double),
        # Written by the parent.
        ("revoked_token", ctypes.c_char * 16),
        ("is_stop_requested", ctypes.c_bool),
    )

    def set_fault(self, message: str, seconds: float) -> None:
        """Report `message` as the reason for not claiming runs, for the next `seconds`."""
        self.fault = message.encode(errors="replace")[:_MAX_FAULT_BYTES]
        self.fault_expiry_time = time.monotonic() + seconds

    def get_fault(self) -> str | None:
        return self.fault.decode(errors="ignore") if time.monotonic() < self.fault_expiry_time else None


_STATE_SIZE = ctypes.sizeof(SlotState)


_open_tables: WeakValueDictionary[str, SlotTable] = WeakValueDictionary()  # a forked process inherits them


class SlotTable:
    """An array of `SlotState`. The parent creates it; a training process opens it by `name`."""

    def __init__(self, size: int, name: str | None = None) -> None:
        self._memory = SharedMemory(name, create=name is None, size=size * _STATE_SIZE, track=False)
        self.size, self.name = size, self._memory.name
        _open_tables[self.name] = self

    @staticmethod
    @functools.cache
    def open_shared(size: int, name: str) -> SlotTable:
        """Return the parent's table, which stays open for the life of the calling process."""
        return _open_tables.get(name) or SlotTable(size, name)

    def get_state(self, index: int) -> SlotState:
        """Return a live view of a slot. The view must not outlive the table."""
        return SlotState.from_buffer(self._memory.buf, index * _STATE_SIZE)  # type: ignore[arg-type]

    def copy_state(self, index: int) -> SlotState:
        return SlotState.from_buffer_copy(self._memory.buf, index * _STATE_SIZE)  # type: ignore[arg-type]

    def clear_state(self, index: int) -> None:
        """Vacate a slot. `pid` is cleared last, because a replacement process waits for that."""
        state = self.get_state(index)
        offset = SlotState.token.offset
        ctypes.memset(ctypes.addressof(state) + offset, 0, _STATE_SIZE - offset)
        state.pid = 0

    def occupy_slot(self, index: int, pid: int) -> SlotState:
        """Wait until the parent has read the state of the slot's previous process, then take the slot."""
        state = self.get_state(index)
        while state.pid:
            time.sleep(0.02)
        state.heartbeat_time, state.pid = time.monotonic(), pid
        return state

    def unlink(self) -> None:
        """Remove the table's name. The memory is freed when the last process that has it open exits."""
        with contextlib.suppress(FileNotFoundError):
            self._memory.unlink()
