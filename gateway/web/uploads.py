"""The room for request bodies that are still arriving."""

import trio


class Upload:
    __slots__ = ("holder", "scope", "size")

    def __init__(self, holder: str | None) -> None:
        self.holder = holder
        self.size = 0
        #: Cancelled if the upload has to give way.
        self.scope = trio.CancelScope()


class Uploads:
    """Past the room, whoever holds the most of it loses the upload that has been silent longest."""

    def __init__(self, room: int) -> None:
        self._free = room
        self._sizes: dict[str | None, int] = {}
        self._open: dict[str | None, dict[Upload, None]] = {}

    def grow(self, upload: Upload, size: int) -> None:
        """Sets the bytes that `upload` holds."""
        self.remove(upload)
        if upload.scope.cancel_called:
            return
        upload.size = size
        self._free -= size
        self._sizes[upload.holder] = self._sizes.get(upload.holder, 0) + size
        self._open.setdefault(upload.holder, {})[upload] = None
        while self._free < 0:
            loser = next(iter(self._open[max(self._sizes, key=self._sizes.__getitem__)]))
            self.remove(loser)
            loser.scope.cancel()

    def remove(self, upload: Upload) -> None:
        holder = upload.holder
        if upload in self._open.get(holder, ()):
            self._free += upload.size
            self._sizes[holder] -= upload.size
            del self._open[holder][upload]
            if not self._open[holder]:
                del self._open[holder], self._sizes[holder]
